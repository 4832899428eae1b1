package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// A pattern is tried against every table of a small database, or else the likeliest few.
const (
	smallSchema = 20
	maxTables   = 10
)

// listedTable is a table of the catalog, which is described only if some pattern is tried against it.
type listedTable struct {
	catalog.TableNames
	words    []string // of its own name
	members  []string // its columns, bare
	describe func() (*table, error)
	links    func() []route
}

// listTables reads the catalog, and describes the table that the options name.
func (s *session) listTables(ctx context.Context) error {
	list := func(names catalog.TableNames) *listedTable {
		t := &listedTable{TableNames: names, words: nouns(names.Name), members: each(names.Columns, bare)}
		t.describe = sync.OnceValues(func() (*table, error) { return s.describe(ctx, t.Label, t.Columns == nil) })
		t.links = sync.OnceValue(func() []route { return s.linksTo(t) })
		for _, ending := range endings(t.words) {
			s.endings[ending] = true
		}
		return t
	}
	all, err := read(ctx, s, func(t *budget.Ticket) ([]catalog.TableNames, error) { return s.db.AllTables(ctx, t) })
	if err != nil {
		return fmt.Errorf("listing the tables: %w; check the DSN", err)
	}
	s.catalog = each(all, list)
	switch {
	case s.Table == "" && len(all) == 0:
		return errors.New("the user sees no table; end the DSN with the app's database, and grant SELECT on it")
	case s.Table == "":
		return nil
	}
	s.chosen = list(catalog.TableNames{Label: s.Table, Name: s.Table}) // a view is not in the catalog
	if i := slices.IndexFunc(all, func(t catalog.TableNames) bool { return t.Label == s.Table }); i >= 0 {
		s.chosen = s.catalog[i]
	}
	t, err := s.chosen.describe()
	if err == nil && len(t.indexes) == 0 && s.Key == "" {
		return inputErrorf("%q is a view or has no index, so init does not try each pattern against it; name the pattern with --key", s.Table)
	}
	return err
}

// isElsewhere reports whether the table is in another database than the DSN's.
func (t *listedTable) isElsewhere() bool { return t.Label != t.Name }

var (
	wordOfName = regexp.MustCompile(`\p{Lu}?[\p{Ll}\p{Lo}]+|\p{Lu}+`)
	plural     = regexp.MustCompile(`(ss|us|x|ch|sh)es$|([^su])s$`)
	// fillers say nothing of what a key or a table holds.
	fillers = strings.Fields("t tb tbl cache cached get find by id pk key info detail data obj object entity row v list all")
)

// words returns the words of a name, in lower case and in the singular.
func words(name string) []string {
	return each(wordOfName.FindAllString(name, -1), func(word string) string {
		word = strings.ToLower(word)
		if stem, ok := strings.CutSuffix(word, "ies"); ok {
			return stem + "y"
		}
		return plural.ReplaceAllString(word, "$1$2")
	})
}

func nouns(name string) []string { return without(words(name), fillers) }

// literalText returns a pattern with a space for each part.
func literalText(keys keyspace.Template) string {
	id, _ := keys.Join(slices.Repeat([]string{" "}, len(keys.Parts()))...)
	return keys.Key(id)
}

// endings returns the last word, and it run together with those before it, as in Django's "shop_orderitem". The longest comes first.
func endings(words []string) (all []string) {
	for i := range words {
		all = append(all, strings.Join(words[i:], ""))
	}
	return all
}

// endAlike reports whether the last word of either name is an ending of the other.
func endAlike(a, b []string) bool {
	return len(a) > 0 && len(b) > 0 && (slices.Contains(endings(a), b[len(b)-1]) || slices.Contains(endings(b), a[len(a)-1]))
}

// tableEnding returns the ending that some words share with a table's name; "" if there is none.
func (s *session) tableEnding(words []string) string {
	return first(only(endings(words), func(ending string) bool { return s.endings[ending] }))
}

// candidate is a table that may hold a pattern's rows, and what names alone say for it.
type candidate struct {
	*listedTable
	likeness  float64 // of its name to the key's
	mentioned int     // how many of its columns the key or the values name
	named     bool    // the key is named after it, as "user:<id>" is and "user:<id>:friends" is not
	sole      bool    // and after nothing else, as "recent:users:<id>" is not
	outranked bool    // names say more for some other table, and in no way less
}

// viewWords say which rows of a table a list has. Unlike "recent" or "liked", they name nothing that an app keeps in Redis alone.
var viewWords = strings.Fields("page paged search query tree children home index top hot new latest")

// candidates returns the tables that are worth a query, the likeliest first and those of other databases last.
func (s *session) candidates(g *group, specimens []*specimen) []candidate {
	tables := s.catalog
	if s.chosen != nil {
		tables = []*listedTable{s.chosen}
	}
	mentions := mentionsIn(specimens, g.nouns)
	mostMentioned := 1
	all := each(tables, func(t *listedTable) candidate {
		shared := len(t.words) - len(without(t.words, g.nouns))
		own := without(g.nouns, slices.Concat(viewWords, without(words(t.Schema), t.words)))
		c := candidate{listedTable: t, likeness: float64(shared*shared) / float64(max(len(t.words), 1)), mentioned: len(only(t.members, mentions))}
		c.named = endAlike(own, t.words) || shared > 1 && slices.Contains(t.words, g.nouns[len(g.nouns)-1])
		c.sole = c.named && len(without(own, t.words)) == 0
		mostMentioned = max(mostMentioned, c.mentioned)
		return c
	})
	rank := func(c candidate) float64 {
		return 3*float64(c.mentioned)/float64(mostMentioned) + c.likeness + float64(count(c.named))
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(rank(b), rank(a)) })

	here := only(all, func(c candidate) bool { return !c.isElsewhere() })
	if len(here) > smallSchema {
		here = head(only(here, func(c candidate) bool { return rank(c) > 0 }), maxTables)
	}
	likely := slices.Concat(here, head(only(all, func(c candidate) bool { return c.isElsewhere() && rank(c) > 0 }), maxTables))
	for i, c := range likely {
		likely[i].outranked = slices.ContainsFunc(likely, c.isOutrankedBy)
	}
	return likely
}

func (c candidate) isOutrankedBy(other candidate) bool {
	return other.likeness >= c.likeness && other.mentioned >= c.mentioned && (other.likeness > c.likeness || other.mentioned > c.mentioned)
}

// mentionsIn returns a test for the bare names of columns that some entries have: in their key, as members, or
// anywhere in bytes that cannot be taken apart, since most serializers write the names of fields.
func mentionsIn(specimens []*specimen, keyNouns []string) func(column string) bool {
	const enough, start = 3, 4 << 10
	members := map[string]bool{}
	for _, noun := range keyNouns {
		members[noun], members[noun+"id"] = true, true
	}
	var opaque string
	for _, s := range head(specimens, enough) {
		if !s.isStructured() {
			opaque += bare(s.raw[:min(len(s.raw), start)])
		}
		for _, l := range s.leaves {
			members[bare(l.member)] = true
		}
	}
	return func(column string) bool {
		return column != "id" && (members[column] || len(column) >= shortestText && strings.Contains(opaque, column))
	}
}
