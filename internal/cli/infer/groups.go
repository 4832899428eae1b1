package infer

import (
	"context"
	"fmt"
	"maps"
	"regexp"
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
	name     string            // the pattern, for people
	template keyspace.Template // unless it is left out for its name

	tried  bool
	reason string
	hints  []Hint

	drafted  *Drafted
	evidence []string // the columns that the values agree with
}

func (g *group) hasTable() bool { return g.drafted != nil || len(g.hints) > 0 }

// findGroups samples the keys: those of the pattern that the options name, or else all.
func (dv *discoverer) findGroups(ctx context.Context, named keyspace.Template) (groups []*group, coverage string, err error) {
	if dv.Key == "" {
		dv.keys, coverage, err = dv.scanNames(ctx)
		groups = groupKeys(dv.keys)
	} else {
		dv.keys, err = sampleKeys(ctx, dv.servers, named, false)
		dv.keys = slices.Compact(slices.Sorted(slices.Values(dv.keys)))
		coverage = fmt.Sprintf("Sampled %s of the pattern.", display.Plural(len(dv.keys), "key", "keys"))
		groups = (&group{Pattern: keypattern.Pattern{Keys: dv.keys}, name: dv.Key, template: named}).byKindOfID()
	}
	if dv.Table == "" {
		coverage += fmt.Sprintf(" Found %s, and %s in MySQL's database.",
			display.Plural(len(groups), "pattern", "patterns"), display.Plural(len(dv.tables), "table", "tables"))
	}
	return groups, coverage, err
}

// groupKeys divides sorted keys into patterns, those with the most keys first.
func groupKeys(keys []string) (groups []*group) {
	keys = slices.Clone(keys)
	setAside := func(prefix, name, reason string) {
		found := withPrefix(keys, prefix)
		if len(found) > 0 {
			groups = append(groups, &group{Pattern: keypattern.Pattern{Keys: slices.Clone(found)}, name: name, reason: reason})
			keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, prefix) })
		}
	}
	setAside(keyspace.Namespace, keyspace.Namespace+"*", "Stoker's own keys")
	setAside(codec.JavaString, "(serialized)", audit.SerializedKey)
	for _, p := range joinSiblings(keypattern.Group(keys)) {
		groups = append(groups, newGroup(p).byKindOfID()...)
	}
	sortBySize(groups)
	return groups
}

func sortBySize(groups []*group) {
	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.Keys) - len(a.Keys) })
}

// joinSiblings makes one pattern of the single keys that differ only after their last colon. A few words, as in
// "config:skin" and "config:captcha", do not look like ids, but a table may show that they are.
func joinSiblings(patterns []keypattern.Pattern) (joined []keypattern.Pattern) {
	siblings := map[string][]string{}
	for _, p := range patterns {
		if p.Parts() > 0 {
			joined = append(joined, p)
			continue
		}
		key := p.Keys[0]
		prefix := key[:strings.LastIndex(strings.TrimRight(key, ":"), ":")+1]
		siblings[prefix] = append(siblings[prefix], key)
	}
	for _, prefix := range slices.Sorted(maps.Keys(siblings)) {
		keys := siblings[prefix]
		if prefix != "" && len(keys) > 1 {
			joined = append(joined, keypattern.Pattern{Literals: []string{prefix, ""}, Keys: slices.Sorted(slices.Values(keys))})
			continue
		}
		for _, key := range keys {
			joined = append(joined, keypattern.Pattern{Literals: []string{key}, Keys: []string{key}})
		}
	}
	return joined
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
}

// newGroup leaves a pattern out at once if its name gives a reason to.
func newGroup(p keypattern.Pattern) *group {
	g := &group{Pattern: p, name: p.String()}
	own := words(strings.Join(p.Literals, " "))
	for _, state := range appState {
		if slices.ContainsFunc(own, func(word string) bool { return slices.Contains(state.words, word) }) {
			g.reason = state.what + ", by the name"
			return g
		}
	}
	template, err := keyspace.ParseTemplate(g.name, false)
	switch {
	case p.Parts() == 0:
		g.reason = "a single key, with no id to find a table by"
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
	integers, texts := *g, *g
	integers.Keys, texts.Keys = nil, nil
	for _, key := range g.Keys {
		if id, _ := g.template.ID(key); keyspace.IsInteger(id) {
			integers.Keys = append(integers.Keys, key)
		} else {
			texts.Keys = append(texts.Keys, key)
		}
	}
	if len(integers.Keys) == 0 || len(texts.Keys) == 0 {
		return []*group{g}
	}
	return []*group{&integers, &texts}
}

var plainWord = regexp.MustCompile(`^\pL[\pL_.-]*\d{0,4}$`)

// byFirstWord returns a group for each word that stands in the first of several parts; none if those are ids.
func (g *group) byFirstWord() (pieces []*group) {
	if g.Parts() < 2 || !g.tried && g.Literals[0] != "" { // with no prefix, it could not be tried whole
		return nil
	}
	byWord := map[string][]string{}
	for _, key := range g.Keys {
		word, _, _ := strings.Cut(strings.TrimPrefix(key, g.Literals[0]), g.Literals[1])
		if !plainWord.MatchString(word) {
			return nil
		}
		byWord[word] = append(byWord[word], key)
	}
	if len(byWord) > 2*maxPatterns {
		return nil
	}
	for _, word := range slices.Sorted(maps.Keys(byWord)) {
		literals := slices.Concat([]string{g.Literals[0] + word + g.Literals[1]}, g.Literals[2:])
		pieces = append(pieces, newGroup(keypattern.Pattern{Literals: literals, Keys: byWord[word]}).byKindOfID()...)
	}
	sortBySize(pieces)
	return pieces
}

// lastWord finds the word at the end of a prefix such as "price:acme:", and the text round it.
var lastWord = regexp.MustCompile(`^(.*[^:]:+)[^:]+(:+)$`)

// joinByLastWord makes one group, of one more part, of those that differ only in the word before their first.
func joinByLastWord(groups []*group) (joined []*group) {
	var patterns []keypattern.Pattern
	for _, g := range groups {
		around := lastWord.FindStringSubmatch(g.Literals[0])
		if around == nil {
			continue
		}
		literals := slices.Concat(around[1:], g.Literals[1:])
		at := slices.IndexFunc(patterns, func(p keypattern.Pattern) bool { return slices.Equal(p.Literals, literals) })
		if at < 0 {
			at, patterns = len(patterns), append(patterns, keypattern.Pattern{Literals: literals})
		}
		patterns[at].Keys = append(patterns[at].Keys, g.Keys...)
	}
	for _, p := range patterns {
		slices.Sort(p.Keys)
		joined = append(joined, newGroup(p))
	}
	return joined
}
