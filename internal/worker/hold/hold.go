// Package hold compares samples of the cache with the configuration. While the two disagree the keyspace
// is held: nothing is written to it, since whatever Stoker wrote would be wrong for the app.
package hold

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// Error says that a keyspace is held.
type Error struct {
	Cause string // with its cure
	// IDs says that no cached id matches a row, so that a filter of the rows' ids would be wrong too.
	IDs bool
}

func (e *Error) Error() string { return "the keyspace is held, so nothing is written: " + e.Cause }

// Guard knows which keyspaces are held. It is safe for concurrent use.
type Guard struct {
	store   *redisconn.Store
	sources map[*keyspace.Keyspace]source.Source
	listed  map[*keyspace.Keyspace]source.Source
	log     hclog.Logger
	states  map[*keyspace.Keyspace]*state

	scanning sync.Mutex
	cursors  map[redisconn.Shard]uint64
}

type state struct {
	mu        sync.Mutex
	forms     string          // the cause of a hold for what the entries hold
	ids       string          // and of one for their ids
	cached    []string        // the ids of the last sample's values
	encodings map[string]bool // of those values, where they are opaque

	sample *sample // the last; guarded by Guard.scanning

	held    atomic.Pointer[Error]
	schema  atomic.Pointer[source.Schema] // nil until the source has answered
	matched [spellings]atomic.Bool
	// Where a loader gives the values: one was encoded as the app's are, and the filter's query listed a cached id.
	alike, listed atomic.Bool
}

// New returns a Guard that holds nothing until it has looked. It takes the sources of the values that Stoker
// writes, and those of the ids in filters, where the two differ.
func New(store *redisconn.Store, sources, listed map[*keyspace.Keyspace]source.Source, log hclog.Logger) *Guard {
	g := &Guard{store: store, sources: sources, listed: listed, log: log, states: map[*keyspace.Keyspace]*state{}, cursors: map[redisconn.Shard]uint64{}}
	for ks := range listed {
		g.states[ks] = &state{}
	}
	for ks := range sources {
		g.states[ks] = &state{}
		if ks.Keys.Single() {
			g.NoteMatch(ks, "") // it has no id to write in another way
		}
	}
	return g
}

// Guards reports whether a keyspace can be held.
func (g *Guard) Guards(ks *keyspace.Keyspace) bool { return g.states[ks] != nil }

// Hold returns a keyspace's hold, or nil. One that has no source is never held.
func (g *Guard) Hold(ks *keyspace.Keyspace) *Error {
	if s := g.states[ks]; s != nil {
		return s.held.Load()
	}
	return nil
}

// Held is Hold as an error.
func (g *Guard) Held(ks *keyspace.Keyspace) error {
	if held := g.Hold(ks); held != nil {
		return held
	}
	return nil
}

// LookAtEntries judges a new sample of each keyspace, and returns how long it kept Redis busy.
func (g *Guard) LookAtEntries(ctx context.Context, keyspaces keyspace.Set) (time.Duration, error) {
	// A single key that is odd is left alone as any odd entry is, and there is no other to write.
	keyspaces = slices.DeleteFunc(slices.Clone(keyspaces), func(ks *keyspace.Keyspace) bool { return ks.Keys.Single() || !g.Guards(ks) })
	g.scanning.Lock()
	defer g.scanning.Unlock()
	samples, busy, err := g.scan(ctx, keyspaces)
	if err != nil {
		return 0, err
	}
	for ks, s := range samples {
		if err := g.judge(ctx, ks, s, &busy); err != nil {
			return 0, err
		}
	}
	return busy, nil
}

// judge reads a sample's entries, and adds the time that takes to busy.
func (g *Guard) judge(ctx context.Context, ks *keyspace.Keyspace, drawn *sample, busy *time.Duration) error {
	schema := g.states[ks].schema.Load()
	keys, size := drawn.keys(schema), 0
	v := evidence{schema: schema, odd: map[string]int{}, example: map[string]string{}, encodings: map[string]bool{}}
	err := entries.New(g.store.Client, g.store.Now).Timed(busy).Read(ctx, &ks.Format, keys, func(i int, e entries.Entry) bool {
		v.add(ks, keys[i], e.Entry)
		size += len(e.Raw)
		return size < sampleBytes || v.fitting() < 2*keyspace.ManyEntries && size < 16*sampleBytes
	})
	if err != nil {
		return fmt.Errorf("sampling the entries of %s: %w", ks.Label, err)
	}
	cause, settled := v.verdict(ks)
	g.states[ks].sample = drawn
	g.update(ks, func(s *state) {
		s.cached, s.encodings = v.ids, v.encodings
		if settled {
			s.forms = cause
		}
	})
	return nil
}

// update changes a keyspace's state, and logs the start or the end of its hold.
func (g *Guard) update(ks *keyspace.Keyspace, change func(*state)) {
	s := g.states[ks]
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s)
	var held *Error
	if cause := cmp.Or(s.forms, s.ids); cause != "" {
		held = &Error{Cause: cause, IDs: s.ids != ""}
	}
	switch was := s.held.Swap(held); {
	case held != nil && was == nil:
		g.log.Warn("the keyspace is held, so nothing is written until its entries are as configured", "keyspace", ks.Label, "because", held.Cause)
	case held == nil && was != nil:
		g.log.Info("the keyspace is no longer held", "keyspace", ks.Label)
	}
}
