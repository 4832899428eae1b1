package infer

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/internal/cli/keypattern"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	// maxPatterns bounds the patterns whose entries are read, those with the most keys first. Patterns that name a table
	// have as many again, so that no others can crowd them out.
	maxPatterns = 500
	// maxAlike is the most patterns of one kind that may be caches. In more, the words that differ are ids or random.
	maxAlike = 100
	// atOnce is how many patterns are worked on together, so that one's wait to read its entries again holds up no other.
	atOnce = 4
)

// kind is what the patterns have in common that only differ in words which name no table.
type kind struct {
	start  string // the first of several segments
	colons int
	table  string // the last word that names one, if any does
}

func (s *session) kindOf(g *group) kind {
	k := kind{colons: strings.Count(strings.ReplaceAll(g.name, "::", ":"), ":")}
	if k.colons > 1 {
		k.start, _, _ = strings.Cut(g.name, ":")
	}
	for n := len(g.nouns); n > 0 && k.table == ""; n-- {
		k.table = s.tableEnding(g.nouns[:n])
	}
	return k
}

// tryAll drafts each group that is not left out already, or gives it a reason.
func (s *session) tryAll(ctx context.Context, groups []*group) {
	groups = only(groups, func(g *group) bool { return g.reason == "" })
	kinds, alike := each(groups, s.kindOf), map[kind]int{}
	for _, k := range kinds {
		alike[k]++
	}
	var workers errgroup.Group
	workers.SetLimit(atOnce)
	for i, g := range groups {
		switch namesTable := kinds[i].table != ""; {
		case alike[kinds[i]] > maxAlike:
			g.reason = fmt.Sprintf("not tried, since over %d patterns look like it; name it with --key", maxAlike)
		case s.tried[namesTable] == maxPatterns:
			g.reason = fmt.Sprintf("not tried, since %d other patterns were; name it with --key", maxPatterns)
		default:
			s.tried[namesTable]++
			workers.Go(func() error {
				if r, err := s.draftKeyspace(ctx, g); err != nil {
					g.reason = err.Error()
				} else {
					g.drafted = &r
				}
				return nil
			})
		}
	}
	_ = workers.Wait() // each error has become a reason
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
		colons, longerToo := 1+round/2, round%2 == 1
		left := only(groups, func(g *group) bool { return !g.tied && !g.isState })
		var fresh []*group
		found := byPrefix(left, colons, longerToo)
		for _, prefix := range slices.Sorted(maps.Keys(found)) {
			if id := fmt.Sprint(len(found[prefix]), escapeStars(prefix)+"<id>"); !tried[id] {
				slices.Sort(found[prefix])
				fresh, tried[id] = append(fresh, newGroup(keypattern.Pattern{Literals: []string{prefix, ""}, Keys: found[prefix]})), true
			}
		}
		sortBySize(fresh)
		s.tryAll(ctx, fresh)
		taken := map[string]bool{}
		for _, g := range only(fresh, func(g *group) bool { return g.tied }) {
			groups = append(groups, g)
			for _, key := range g.Keys {
				taken[key] = true
			}
		}
		for _, g := range left {
			g.Keys = slices.DeleteFunc(g.Keys, func(key string) bool { return taken[key] })
		}
	}
	return only(groups, func(g *group) bool { return len(g.Keys) > 0 })
}

var onlyWords = regexp.MustCompile(`^(\pL[\pL_.-]*\d{0,4}:+)+$`)

// byPrefix returns some groups' keys by their text up to a colon, if a pattern's fixed text could end there: before the
// group's first part, or after parts that are words, if another follows.
func byPrefix(groups []*group, colons int, longerToo bool) map[string][]string {
	keys := map[string][]string{}
	for _, g := range groups {
		fixed, suffix := g.Literals[0], g.Literals[g.Parts()]
		mayHaveNames := g.Parts() > 1 && len(g.hints) == 0
		for _, key := range g.Keys {
			prefix, id := cutAfterColons(key, colons)
			if id == "" || !longerToo && strings.Contains(id, ":") {
				continue
			}
			if len(prefix) <= len(fixed) || mayHaveNames && len(id) > len(suffix) && onlyWords.MatchString(prefix[len(fixed):]) {
				keys[prefix] = append(keys[prefix], key)
			}
		}
	}
	return keys
}

// cutAfterColons counts several colons in a row as one, and those that start the key as none.
func cutAfterColons(key string, n int) (prefix, rest string) {
	rest = strings.TrimLeft(key, ":")
	for ; n > 0 && rest != ""; n-- {
		_, rest, _ = strings.Cut(rest, ":")
		rest = strings.TrimLeft(rest, ":")
	}
	return key[:len(key)-len(rest)], rest
}

// combine writes one configuration for the drafted groups. Of two that cannot stand together, the one with more keys stays.
func (s *session) combine(ctx context.Context) (found Discovery) {
	sortBySize(s.groups)
	for _, g := range only(s.groups, func(g *group) bool { return g.drafted != nil }) {
		g.drafted.Name = freeName(g.drafted, found.Drafted)
		if i := slices.IndexFunc(found.Drafted, func(other Result) bool { return s.clash(*g.drafted, other) }); i >= 0 {
			g.drafted, g.reason = nil, fmt.Sprintf("its keys or locks could also be keys of the keyspace %q", found.Drafted[i].Name)
			continue
		}
		found.Drafted = append(found.Drafted, *g.drafted)
	}
	for _, g := range only(s.groups, func(g *group) bool { return g.drafted == nil }) {
		found.LeftOut = append(found.LeftOut, LeftOut{Pattern: g.name, Keys: len(g.Keys), Reason: g.reason, Try: g.hints})
	}
	preface := " " + s.coverage
	if len(s.unpublished) > 0 {
		found.Unpublished = s.tryWAL(ctx, s.unpublished)
		preface += "\n# " + BeforeFollow + ": " + display.Line(found.Unpublished)
	}
	if len(found.Drafted) > 0 {
		found.Config = s.configuration(preface, found.Drafted)
	}
	return found
}

// freeName names a keyspace after its table or, if that name is taken, after its key.
func freeName(d *Result, others []Result) string {
	isFree := func(name string) bool {
		_, err := keyspace.ParseLabel(name)
		return err == nil && !slices.ContainsFunc(others, func(other Result) bool { return other.Name == name })
	}
	name := string(d.keyspace.Label)
	if !isFree(name) {
		name = fmt.Sprintf("%.64s", strings.Trim(notInLabels.ReplaceAllString(literalText(d.keyspace.Keys), "_"), "_"))
	}
	for n := 2; !isFree(name); n++ {
		name = fmt.Sprintf("%.56s_%d", d.keyspace.Label, n)
	}
	return name
}

// clash reports whether the configuration refuses two keyspaces together.
func (o Options) clash(a, b Result) bool {
	if x, y := a.keyspace.Keys.Prefix(), b.keyspace.Keys.Prefix(); !strings.HasPrefix(x, y) && !strings.HasPrefix(y, x) {
		return false // which saves loading each pair of hundreds of keyspaces
	}
	_, err := o.load(a.block() + b.block())
	return err != nil
}
