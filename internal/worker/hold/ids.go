package hold

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/terminal"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// A UUID with dashes is matched apart from other ids. Where the query spells a UUID one way and the app
// the other, the keys that Stoker has prewarmed have rows, and say nothing of the app's.
const (
	undashed = iota
	dashed
	spellings
)

func spelling(id string) int {
	if len(id) == 36 && strings.Count(id, "-") == 4 && id[8] == '-' && id[23] == '-' {
		return dashed
	}
	return undashed
}

// Matched reports whether some cached id that is spelt like this one has had a row.
func (g *Guard) Matched(ks *keyspace.Keyspace, id string) bool {
	return g.states[ks].matched[spelling(id)].Load()
}

// NoteMatch says that a cached id just had a row.
func (g *Guard) NoteMatch(ks *keyspace.Keyspace, id string) {
	g.states[ks].matched[spelling(id)].Store(true)
}

// LookAtIDs compares the last sample with the source: it loads the rows of the ids, unless ids like them
// have had rows before. It waits for the source's budget.
func (g *Guard) LookAtIDs(ctx context.Context, ks *keyspace.Keyspace) error {
	if !g.Guards(ks) {
		return nil
	}
	if err := g.describe(ctx, ks); err != nil {
		return err
	}
	var cached []string
	var encodings map[string]bool
	g.update(ks, func(s *state) { cached, encodings = s.cached, s.encodings })
	settled := len(cached) > 0
	for _, m := range g.matches(ks, encodings) {
		left, err := m.run(ctx, cached)
		if err != nil {
			return err
		}
		if len(left) >= keyspace.ManyEntries {
			g.update(ks, func(s *state) { s.ids = fmt.Sprintf(m.hold, terminal.Word(ks.Key(left[0]))) + m.cause })
			return nil
		}
		settled = settled && len(left) == 0
	}
	if settled {
		g.update(ks, func(s *state) { s.ids = "" })
	}
	return nil
}

// match is something that the source has to show for some cached id.
type match struct {
	source source.Source
	shown  func(id string) *atomic.Bool
	// fault says what keeps a row from showing it, with the cure; "" if nothing does.
	fault func(source.Row) string
	hold  string // begins the cause of a hold, and takes a key
	cause string // the last fault
}

const cureIDs = "see that the DSN, the query and id_column give the ids as the keys have them, and set id_format for a binary column"

func (g *Guard) matches(ks *keyspace.Keyspace, encodings map[string]bool) (all []*match) {
	const noRow = "no cached id matches a row among those like that of %s; "
	s := g.states[ks]
	bySpelling := func(id string) *atomic.Bool { return &s.matched[spelling(id)] }
	lacksRow := func(row source.Row) string {
		if row.Outcome == source.Absent || row.Outcome == source.Foreign {
			return cureIDs
		}
		return ""
	}
	switch src := g.sources[ks]; {
	case src == nil:
	case ks.Loader == nil:
		all = append(all, &match{source: src, shown: bySpelling, fault: lacksRow, hold: noRow})
	default:
		all = append(all, &match{
			source: src, shown: func(string) *atomic.Bool { return &s.alike }, hold: "the loader has nothing like the entry at %s: ",
			fault: func(row source.Row) string {
				if row.Outcome == source.Found {
					g.NoteMatch(ks, row.ID)
				}
				return unlike(row, encodings)
			},
		})
	}
	if src := g.listed[ks]; src != nil {
		all = append(all, &match{source: src, shown: func(string) *atomic.Bool { return &s.listed }, fault: lacksRow, hold: noRow})
	}
	return all
}

// unlike says why a loader's row is not like the cached values. A wrong URL often gets a 200 too, with a login page.
func unlike(row source.Row, encodings map[string]bool) string {
	if row.Outcome != source.Found {
		return cmp.Or(row.Cause, "it answers 404; check loader.url")
	}
	if encoding := codec.Encoding(row.Value); len(encodings) > 0 && !encodings[encoding] {
		return "its response is " + cmp.Or(encoding, "in no known encoding") + `, and no sampled entry is; have it send the bytes that the app caches, or set writes = "app"`
	}
	return ""
}

// run loads ids until each is covered by a row that shows the match, and returns those that none covers.
func (m *match) run(ctx context.Context, cached []string) ([]string, error) {
	open := func(ids []string) []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return m.shown(id).Load() })
	}
	for ids := open(cached); len(ids) > 0; {
		err := m.source.Budget().Do(ctx, budget.Refresh, func(t *budget.Ticket) error {
			rows, err := m.source.Load(ctx, t, ids[:min(len(ids), m.source.BatchSize())])
			for _, row := range rows {
				if fault := m.fault(row); fault != "" {
					m.cause = fault
				} else {
					m.shown(row.ID).Store(true)
				}
			}
			ids = open(ids[len(rows):])
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return open(cached), nil
}

// describe asks the source for its schema, once, and judges the last sample again in that light.
func (g *Guard) describe(ctx context.Context, ks *keyspace.Keyspace) error {
	s, src := g.states[ks], g.sources[ks]
	if src == nil || s.schema.Load() != nil {
		return nil
	}
	err := src.Budget().Do(ctx, budget.Refresh, func(t *budget.Ticket) error {
		schema, err := src.Describe(ctx, t)
		if err == nil {
			s.schema.Store(&schema)
		}
		return err
	})
	if err != nil {
		return err
	}
	g.scanning.Lock()
	defer g.scanning.Unlock()
	if s.sample == nil {
		return nil
	}
	return g.judge(ctx, ks, s.sample, new(time.Duration))
}
