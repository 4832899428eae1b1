package infer

import (
	"context"
	"errors"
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
		coverage += fmt.Sprintf(" Found %s, and %s in MySQL.", display.Plural(len(groups), "pattern", "patterns"), display.Plural(len(s.catalog), "table", "tables"))
	}
	sortBySize(groups)
	return groups, coverage, nil
}

// groupKeys divides the sampled keys into patterns.
func (s *session) groupKeys() (groups []*group) {
	keys := slices.Clone(s.keys)
	setAside := func(prefix, name, reason string) {
		found := withPrefix(keys, prefix)
		if len(found) > 0 {
			groups = append(groups, &group{Pattern: keypattern.Pattern{Keys: slices.Clone(found)}, name: name, isState: true, reason: reason})
			keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, prefix) })
		}
	}
	setAside(keyspace.Namespace, keyspace.Namespace+"*", "Stoker's own keys")
	setAside(codec.JavaString, "(serialized)", audit.SerializedKey)
	for _, p := range keypattern.Group(keys) {
		g := newGroup(p)
		if p.Parts() == 0 && g.reason == "" && !slices.ContainsFunc(s.catalog, func(t *listedTable) bool { return endAlike(without(g.nouns, viewWords), t.words) }) {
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

var (
	prefixEnd = regexp.MustCompile(`[^:]:+`)
	firstWord = regexp.MustCompile(`^\pL[\pL_.-]*\d{0,4}:+`)
)

// maxKinds is the most words in one place of a pattern that may be names of caches. More are ids.
const maxKinds = 100

// byPrefix returns the group's keys by their text up to one of their colons, if a pattern's fixed text could end there:
// before the group's first part, or after that part if it is a word and more follow.
func (g *group) byPrefix(colon int) map[string][]string {
	fixed := g.Literals[0]
	ends := prefixEnd.FindAllStringIndex(fixed, -1)
	if colon < len(ends) {
		return map[string][]string{fixed[:ends[colon][1]]: g.Keys}
	}
	if colon > len(ends) || g.Parts() < 2 || len(g.hints) > 0 {
		return nil
	}
	keys := map[string][]string{}
	for _, key := range g.Keys {
		word := firstWord.FindString(key[len(fixed):])
		if word == "" || len(keys) > maxKinds {
			return nil
		}
		keys[fixed+word] = append(keys[fixed+word], key)
	}
	return keys
}

// regroup tries the keys that are left under other prefixes, with all the rest of each key for its id. Names alone cannot tell
// "config:skin" and "config:mode" from two single keys, or "app:<kind>:<id>" from "price:<tenant>:<sku>". So a new group stands
// if a table is found for it, and takes its keys from the old ones.
func (s *session) regroup(ctx context.Context, groups []*group) []*group {
	const deepest = 8
	tried := map[string]bool{}
	for _, g := range groups {
		tried[fmt.Sprint(len(g.Keys), g.name)] = true
	}
	for round := range 2 * deepest {
		// Keys that go on past another colon may be of other kinds, so each prefix is tried without them first.
		colon, longerToo := round/2, round%2 == 1
		left := only(groups, func(g *group) bool { return !g.tied && !g.isState })
		byPrefix := map[string][]string{}
		for _, g := range left {
			for prefix, keys := range g.byPrefix(colon) {
				fits := func(key string) bool {
					return key != prefix && (longerToo || !strings.Contains(key[len(prefix):], ":"))
				}
				byPrefix[prefix] = append(byPrefix[prefix], only(keys, fits)...)
			}
		}
		var fresh []*group
		for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
			g := newGroup(keypattern.Pattern{Literals: []string{prefix, ""}, Keys: slices.Sorted(slices.Values(byPrefix[prefix]))})
			if id := fmt.Sprint(len(g.Keys), g.name); !tried[id] && len(g.Keys) > 0 {
				fresh, tried[id] = append(fresh, g), true
			}
		}
		sortBySize(fresh)
		s.tryAll(ctx, fresh)
		fresh = only(fresh, func(g *group) bool { return g.tied })
		for _, g := range left {
			g.Keys = slices.DeleteFunc(g.Keys, func(key string) bool { return slices.ContainsFunc(fresh, func(f *group) bool { return f.has(key) }) })
		}
		groups = append(groups, fresh...)
	}
	return only(groups, func(g *group) bool { return len(g.Keys) > 0 })
}

func (g *group) has(key string) bool {
	_, found := slices.BinarySearch(g.Keys, key)
	return found
}
