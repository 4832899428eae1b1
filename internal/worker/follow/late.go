package follow

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// A reader may set an old row long after the rechecks are over:
//  1. it opens a transaction, or stalls after its SELECT;
//  2. the row changes, and the key is checked three times;
//  3. it sets what it read.
//
// So changed keys are remembered, and one is checked again whenever Redis says that it was written.
const (
	rememberFor = 10 * time.Minute
	// rememberAtLeast is how many of the latest changed keys are remembered, if more change in that time.
	rememberAtLeast = 100_000
	// loadsPerChange bounds the queries for a key that its app keeps writing.
	loadsPerChange = 8
)

// changedKeys remembers keys in bounded memory: in two generations, of which the older is dropped whole.
type changedKeys struct {
	mu           sync.Mutex
	newer, older map[uint64]changedKey // by the hash of the key
	turned       time.Time
}

type changedKey struct {
	known uint64 // as in outcome.Check
	loads uint8
	// checked says that its first check is over, so that known includes what that wrote.
	checked bool
}

var keySeed = maphash.MakeSeed()

func (m *changedKeys) turnIfDue() {
	age := time.Since(m.turned)
	if age < rememberFor && len(m.newer) < rememberAtLeast {
		return
	}
	m.newer, m.older, m.turned = map[uint64]changedKey{}, m.newer, time.Now()
	if age >= 2*rememberFor {
		m.older = nil
	}
}

// remember notes keys whose rows have changed.
func (m *changedKeys) remember(checks []outcome.Check) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnIfDue()
	for _, c := range checks {
		m.newer[maphash.String(keySeed, c.Key)] = changedKey{}
	}
}

// update calls change for a key that is remembered and may still cost a query, and reports whether it is one.
func (m *changedKeys) update(key string, change func(*changedKey)) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnIfDue()
	return m.updateLocked(key, change)
}

// noteChecked keeps what some checks have found.
func (m *changedKeys) noteChecked(checks []outcome.Check) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range checks {
		m.updateLocked(c.Key, func(k *changedKey) { k.known, k.checked = c.Known, true })
	}
}

func (m *changedKeys) updateLocked(key string, change func(*changedKey)) bool {
	hash := maphash.String(keySeed, key)
	for _, generation := range []map[uint64]changedKey{m.newer, m.older} {
		if k, found := generation[hash]; found {
			if k.loads == loadsPerChange {
				return false
			}
			change(&k)
			generation[hash] = k
			return true
		}
	}
	return false
}

// Listens returns the keyspaces whose writes are to be passed to Written now.
func (f *Follower) Listens() keyspace.Set {
	if f.current.Load() == nil {
		return nil
	}
	return f.opts.Keyspaces.Where(f.opts.CanJudgeValues)
}

// Written takes a key that Redis has named. It never waits.
func (f *Follower) Written(ks *keyspace.Keyspace, key string) {
	s := f.current.Load()
	if s == nil || s.full() || !f.changed.update(key, func(*changedKey) {}) {
		return
	}
	s.tracks[ks].send(written, &batch{checks: []outcome.Check{{Key: key}}})
}

// remember has later writes of some keys checked, if anything could tell an old row from a new one.
func (t *track) remember(checks []outcome.Check) {
	if t.session.opts.CanJudgeValues(t.ks) {
		t.session.changed.remember(checks)
	}
}

func (t *track) noteChecked(checks []outcome.Check) {
	if t.session.opts.CanJudgeValues(t.ks) {
		t.session.changed.noteChecked(checks)
	}
}

// checkWritten compares keys that have been written with their rows. That costs no query where the write was Stoker's.
// A failure is left to the audit, and a refused write is followed by word of the write that came between.
func (t *track) checkWritten(ctx context.Context, b *batch) {
	if !t.session.opts.CanJudgeValues(t.ks) {
		return
	}
	var ready, early []outcome.Check
	for _, c := range b.checks {
		t.session.changed.update(c.Key, func(k *changedKey) {
			c.Known, c.Turn = k.known, outcome.First // so that a number which differs is not reported at once
			if k.checked {
				ready = append(ready, c)
			} else {
				early = append(early, c)
			}
		})
	}
	t.send(written, b.part(early))
	if len(ready) == 0 {
		return
	}
	_, _ = t.session.opts.Cache.Submit(ctx, intent.Work{Keyspace: t.ks, Why: intent.Written, Checks: ready})
	for _, c := range ready {
		if c.Loaded { // what it found is not kept, since the row may have changed again meanwhile
			t.session.changed.update(c.Key, func(k *changedKey) { k.loads++ })
		}
	}
}
