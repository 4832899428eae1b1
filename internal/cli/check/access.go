package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// An aclProbe asks Redis whether it would run commands, by queueing them in a transaction that is never
// executed. Unlike ACL DRYRUN, that needs no administrator, works on 6.2, and finds commands that a
// provider has removed.
type aclProbe struct {
	conn *redisconn.Conn
	err  error // once set, nothing more is sent
}

// The refusals that matter. Others, such as MOVED and OOM, come after the ACL has passed a command.
type refusal int

const (
	allowed refusal = iota
	removed
	deniedCommand
	deniedKey
	deniedChannel
)

func (acl *aclProbe) try(args ...string) refusal {
	if acl.err != nil {
		return allowed
	}
	reply, err := acl.conn.Do(args...)
	switch text := strings.ToLower(fmt.Sprint(err)); {
	case err == nil && reply != "QUEUED":
		acl.err = fmt.Errorf("%s was not queued", args[0])
	case err != nil && !redisconn.Refused(err):
		acl.err = err
	case strings.HasPrefix(text, "err unknown"):
		return removed
	case !strings.HasPrefix(text, "noperm"):
	case strings.Contains(text, "to run the"):
		return deniedCommand
	case strings.Contains(text, "channel"):
		return deniedChannel
	default:
		return deniedKey
	}
	return allowed
}

// access checks that the user may send each command that this configuration needs, on each of its keys.
func (r *Report) access(ctx context.Context, st *redisconn.Store, p primary, cfg *config.Config) {
	t := r.on("acl")
	user := display.Word(cmp.Or(cfg.Redis.Username, "default"))
	conn, err := st.Dial(ctx, p.addr)
	if err != nil {
		t.redisFailed(err)
		return
	}
	defer conn.Close() // which discards the transaction
	if _, err := conn.Do("MULTI"); err != nil {
		t.add(Skipped, "permissions are checked within a MULTI, which failed: "+oneLine(err), "ACL SETUSER "+user+" +multi")
		return
	}

	acl, sound := &aclProbe{conn: conn}, true
	lack := func(level Level, what, consequence string, rules []string) {
		if len(rules) > 0 {
			sound = false
			t.add(level, fmt.Sprintf("the user %s lacks %s%s", user, what, consequence), "ACL SETUSER "+user+" "+strings.Join(rules, " "))
		}
	}
	var required []string
	for _, n := range needs {
		if !n.applies(situation{cfg, p, st.Topology}) {
			continue
		}
		level, consequence := Problem, ""
		if n.without != "" {
			level, consequence = Warning, ", so "+n.without
		}
		rules, absent := acl.commands(n)
		if len(absent) > 0 {
			sound = false
			t.add(level, "the server has no "+strings.Join(absent, ", ")+consequence, "undo the rename-command, or ask your provider to allow it")
		}
		if level == Problem {
			required = append(required, rules...)
		} else {
			lack(level, strings.Join(rules, " "), consequence, rules)
		}
	}
	lack(Problem, "commands that Stoker needs", "", required)
	lack(Problem, "keys that Stoker reads and writes", "", acl.keys(cfg))
	if acl.err != nil {
		t.add(Skipped, "permissions could not be checked: "+oneLine(acl.err), "compare the user with the ACL in docs/access.md")
	} else if sound {
		t.ok("the user %s has every command and key that is needed", user)
	}
}

// commands returns the ACL rules that a need is short of, and those of its commands that the server lacks.
func (acl *aclProbe) commands(n need) (rules, absent []string) {
	for _, command := range n.commands {
		if command == "multi" { // we are in it
			continue
		}
		args := strings.Fields(strings.NewReplacer("|", " ", " K", " "+keyspace.Namespace+"check").Replace(command))
		switch acl.try(args...) {
		case removed:
			absent = append(absent, strings.ToUpper(strings.ReplaceAll(rule(command)[1:], "|", " ")))
		case deniedCommand:
			rules = append(rules, rule(command))
			if args[0] == "subscribe" { // Redis looks at the channel only once it allows the command
				rules = append(rules, channelRule(args[1]))
			}
		case deniedChannel:
			rules = append(rules, channelRule(args[1]))
		default:
		}
	}
	return rules, absent
}

// channelRule is the ACL rule that allows a channel, with any name in place of its hash tag.
func channelRule(channel string) string {
	if prefix, _, tagged := strings.Cut(channel, "{"); tagged {
		channel = prefix + "*"
	}
	return "&" + channel
}

// keys returns the ACL rules for the keys that are denied.
func (acl *aclProbe) keys(cfg *config.Config) (rules []string) {
	want := func(key, pattern string) {
		// A script's keys must be both readable and writable.
		if rule := display.Word("~" + pattern); acl.try("EVAL", "return", "1", key) == deniedKey && !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	want(redisconn.Shard{Tag: "0"}.Key("lease"), keyspace.Glob(keyspace.Namespace))
	for _, ks := range cfg.All {
		want(ks.Label.Hot(), keyspace.Glob(keyspace.Namespace))
		templates := []keyspace.Template{ks.Keys.RedisKeys()}
		if ks.Loads() && !ks.AppWrites() { // a delete or a request takes no lock
			templates = append(templates, ks.Locks())
		}
		for _, t := range templates {
			if t.Single() && !t.Family() {
				want(t.Example(), exactly(t.Example()))
			} else {
				want(t.Example(), keyspace.Glob(t.Prefix()))
			}
		}
		if ks.Bloom != nil && ks.Bloom.Redisson != nil {
			for _, key := range redisson.New(nil, ks).Keys() {
				want(key, exactly(key))
			}
		}
	}
	return rules
}

func exactly(key string) string { return strings.TrimSuffix(keyspace.Glob(key), "*") }
