package infer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/cli/keypattern"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// group is the sampled keys of one pattern, and what becomes of them: a keyspace or a reason.
type group struct {
	keypattern.Pattern
	name     string            // the pattern, as a configuration has it
	nouns    []string          // of its fixed text
	template keyspace.Template // unless it is left out for its name
	fields   []*specimen       // if its one key is a hash of entries

	isState bool // by its name, it is the app's own
	tied    bool // its table is known, whether or not it could be drafted
	reason  string
	hints   []Hint
	drafted *Result
}

var errSingleKey = errors.New("a single key, with no id to find a table by")

// namesColumn reports whether the key's name has every noun of a column's.
func (g *group) namesColumn(name string) bool {
	return len(nouns(name)) > 0 && len(without(nouns(name), g.nouns)) == 0
}

// endsInColumn reports whether a column's name stands just before the key's id, as in "order:userId:<id>".
func (g *group) endsInColumn(name string) bool {
	return strings.HasSuffix(strings.TrimRight(bare(g.template.Prefix()), ":"), ":"+bare(name))
}

// placement returns the group's pattern as it stands, with no columns yet.
func (g *group) placement() placement {
	if g.template.Family() || g.fields != nil {
		return placement{keys: g.template.Literal(), family: g.name, field: g.fields != nil}
	}
	return placement{keys: g.template}
}

// families returns the readings of a pattern with several parts in which one is the id, and the others are free.
func (g *group) families() (all []placement) {
	for i := 0; g.Parts() > 1 && i < g.Parts(); i++ {
		before, after := each(g.Literals[:i+1], escapeStars), each(g.Literals[i+1:], escapeStars)
		all = append(all, placement{keys: anyID, family: strings.Join(before, "*") + "<id>" + strings.Join(after, "*")})
	}
	return all
}

// whole returns the placement in which any change concerns all the keys.
func (g *group) whole() placement {
	if g.template.Single() || g.fields != nil {
		return placement{keys: noID, family: g.name}
	}
	return placement{keys: noID, family: escapeStars(g.template.Prefix()) + "*"}
}

func escapeStars(text string) string { return strings.ReplaceAll(text, "*", `\*`) }

// findGroups samples the keys: those of the pattern that the options name, or else all.
func (s *session) findGroups(ctx context.Context) (groups []*group, coverage string, err error) {
	if s.keys, coverage, err = s.scanNames(ctx); err != nil {
		return nil, "", err
	}
	if s.Key == "" {
		groups = s.groupKeys()
	} else {
		ks := &keyspace.Keyspace{Keys: s.pattern, Lock: keyspace.PresetLock("stoker", s.pattern)}
		keys := only(s.keys, func(key string) bool { _, fits := ks.ID(key); return fits })
		if len(withPrefix(s.keys, codec.JavaString)) > len(keys) {
			return nil, "", fmt.Errorf("an entry under %q cannot be read or written by Stoker: %s", s.Key, audit.SerializedKey)
		}
		if len(keys) == 0 && s.pattern.Single() && !s.pattern.Family() {
			return nil, "", inputErrorf(`the key pattern has no <id>, and Redis has no such key; write it like "product:<id>" or "price:<tenant>:<sku>"`)
		}
		coverage = fmt.Sprintf("Sampled %s of the pattern.", display.Plural(len(keys), "key", "keys"))
		groups = (&group{Pattern: keypattern.Pattern{Keys: keys}, name: s.Key, nouns: nouns(literalText(s.pattern)), template: s.pattern}).byKindOfID()
	}
	if s.Table == "" {
		coverage += fmt.Sprintf(" Found %s, and %s in the database.", display.Plural(len(groups), "pattern", "patterns"), display.Plural(len(s.catalog), "table", "tables"))
	}
	sortBySize(groups)
	return groups, coverage, nil
}

// groupKeys divides the sampled keys into patterns.
func (s *session) groupKeys() (groups []*group) {
	keys := s.keys
	setAside := func(prefix, name, reason string) {
		if found := withPrefix(keys, prefix); len(found) > 0 {
			groups = append(groups, &group{Pattern: keypattern.Pattern{Keys: found}, name: name, isState: true, reason: reason})
			keys = only(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
		}
	}
	setAside(keyspace.Namespace, keyspace.Namespace+"*", "Stoker's own keys")
	setAside(codec.JavaString, "(serialized)", audit.SerializedKey)
	for _, p := range keypattern.Group(keys) {
		g := newGroup(p)
		if p.Parts() == 0 && g.reason == "" && s.tableEnding(without(g.nouns, viewWords)) == "" {
			g.reason = errSingleKey.Error()
		}
		groups = append(groups, g.byKindOfID()...)
	}
	return groups
}

func sortBySize(groups []*group) {
	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.Keys) - len(a.Keys) })
}

// appState has the words by which apps name what Redis holds the only copy of. Such a value may well repeat a
// row, as a session does its user's, so no evidence could clear it, and it is not read.
var appState = []struct {
	what  string
	words []string
}{
	{"locks", strings.Fields("lock mutex redlock updating reload")},
	{"sessions or tokens", strings.Fields("session sess token login jwt captcha otp csrf nonce")},
	{"carts", strings.Fields("cart basket")},
	{"queues", strings.Fields("queue bull celery kombu sidekiq resque rq asynq horizon")},
	{"counters", strings.Fields("counter ratelimit limit limiter throttle")},
	{"django-cacheops' own sets, by which the app invalidates", []string{"conj"}},
}

// newGroup leaves a pattern out at once if its name gives a reason to.
func newGroup(p keypattern.Pattern) *group {
	g := &group{Pattern: p, name: escapeStars(p.String())}
	own := words(strings.Join(p.Literals, " "))
	g.nouns = without(own, fillers)
	for _, state := range appState {
		isOwn := func(word string) bool { return slices.Contains(state.words, word) }
		if slices.ContainsFunc(own, isOwn) {
			// The words after the prefix's last colon may belong to an id, as in "config:captcha.<id>".
			before := slices.Concat([]string{p.Literals[0][:strings.LastIndex(p.Literals[0], ":")+1]}, p.Literals[1:])
			g.reason, g.isState = state.what+", by the name", slices.ContainsFunc(words(strings.Join(before, " ")), isOwn)
			return g
		}
	}
	template, err := keyspace.ParsePattern(g.name, false)
	switch {
	case p.Literals[0] == "":
		g.reason = "no prefix sets these keys apart from others"
	case err != nil:
		g.reason = "no keyspace can have this pattern: " + err.Error()
	case len(template.Parts()) != p.Parts() || !utf8.ValidString(g.name):
		g.reason = "no keyspace can have this pattern: its own text is binary, or looks like a part"
	default:
		g.template = template
	}
	return g
}

// byKindOfID separates keys with integers from those with text, since "user:7" and "user:alice" are two caches.
func (g *group) byKindOfID() []*group {
	if g.reason != "" || g.template.Composite() {
		return []*group{g}
	}
	isInteger := func(key string) bool { id, _ := g.template.ID(key); return keyspace.IsInteger(id) }
	integers, texts := *g, *g
	integers.Keys, texts.Keys = only(g.Keys, isInteger), slices.DeleteFunc(slices.Clone(g.Keys), isInteger)
	if len(integers.Keys) == 0 || len(texts.Keys) == 0 {
		return []*group{g}
	}
	return []*group{&integers, &texts}
}
