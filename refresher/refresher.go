// Package refresher is the only part of the daemon that writes cache entries. The other workers decide
// which keys, and when.
//
// Apps change a row and then delete or set its key; they take no lock and tell nobody. Every protocol
// here is therefore built so that a row read before such a change cannot stay cached after it.
package refresher

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Options is what a Refresher works with. Every function may be nil.
type Options struct {
	Store   *redisconn.Store
	Sources map[*keyspace.Keyspace]source.Source
	Log     hclog.Logger

	// Writer takes the steps that change Redis. If it is nil, they go to Store.
	Writer entries.Writer

	// Hot reports whether a key is hot. Hot keys go first, and come due even when they are plain.
	Hot func(ks *keyspace.Keyspace, key string) bool
	// Evidence gives each keyspace's gate. If it is nil, every format counts as stated.
	Evidence Evidence
	// Rows returns what tells which ids have rows, for a keyspace whose changed keys are deleted; nil if nothing can.
	Rows func(ctx context.Context, ks *keyspace.Keyspace) source.Source
	// NullTTL overrides a keyspace's null TTL.
	NullTTL func(ks *keyspace.Keyspace) time.Duration
	// Expires is told the expiry of each entry that will come due.
	Expires func(ks *keyspace.Keyspace, key string, expiry time.Time)
	// Retry is to submit keys again within some time. They came due, and were not refreshed.
	Retry func(ks *keyspace.Keyspace, keys []string, within time.Duration)
	// Missed is told that due keys were given up in bulk, so that only a sweep will find them again.
	Missed func()
	// Wrote is told of each key that was written.
	Wrote func(ks *keyspace.Keyspace, key string)
	// Done is told how each batch went, and how long after its expiry each due entry was written.
	Done func(ks *keyspace.Keyspace, counts outcome.Counts, lateness []time.Duration)
}

// Evidence is what the gate decides by, and learns from the keys that pass it.
type Evidence interface {
	Gate(ks *keyspace.Keyspace) judge.Gate
	// NoteRows says that entries of some likenesses have rows.
	NoteRows(ks *keyspace.Keyspace, all ...judge.Likeness)
	// Writing is called before values are written, and MayBeOurs tells those from the app's afterwards.
	Writing(ctx context.Context, ks *keyspace.Keyspace)
	NoteUnproven(ks *keyspace.Keyspace) // before Writing, if a value is of a kind that the app has not shown
	MayBeOurs(ks *keyspace.Keyspace, e entries.Entry) bool
	// Watch has the evidence include what the app caches next at a key that was left absent.
	Watch(ks *keyspace.Keyspace, key string, row source.Row)
	// WasDropped reports whether Watch has lately been told of a key with this row.
	WasDropped(ks *keyspace.Keyspace, key string, row source.Row) bool
	// NoteLeftOld says that an entry was left old only because its keyspace is held.
	NoteLeftOld(ks *keyspace.Keyspace)
}

// stated is the Evidence of a caller that keeps none.
type stated struct{}

func (stated) Gate(ks *keyspace.Keyspace) judge.Gate {
	return judge.Gate{Judge: judge.New(ks, source.Schema{}), Evidence: judge.Evidence{
		Format: judge.Format{State: judge.Stated}, Sampled: true, Envelopes: true, Markers: true,
		Known: []judge.Likeness{{ID: judge.KindOf(ks, "1")}},
	}}
}
func (stated) NoteRows(*keyspace.Keyspace, ...judge.Likeness)         {}
func (stated) Writing(context.Context, *keyspace.Keyspace)            {}
func (stated) MayBeOurs(*keyspace.Keyspace, entries.Entry) bool       { return true }
func (stated) Watch(*keyspace.Keyspace, string, source.Row)           {}
func (stated) WasDropped(*keyspace.Keyspace, string, source.Row) bool { return false }
func (stated) NoteUnproven(*keyspace.Keyspace)                        {}
func (stated) NoteLeftOld(*keyspace.Keyspace)                         {}

// Refresher runs the write protocols. It is safe for concurrent use.
type Refresher struct {
	opts     Options
	cache    *entries.Cache
	idle     *idle.Reader
	queues   map[*budget.Budget]*queue // one for each server, so that a slow one delays no other
	cooldown cooldown
	deletes  *rate.Limiter
}

// New returns a Refresher. Keys that are queued wait until Run is called.
func New(opts Options) *Refresher {
	cache := entries.New(opts.Store.Client, opts.Store.Now)
	if opts.Writer == nil {
		opts.Writer = cache
	}
	if opts.Evidence == nil {
		opts.Evidence = stated{}
	}
	if opts.Hot == nil {
		opts.Hot = func(*keyspace.Keyspace, string) bool { return false }
	}
	if opts.Rows == nil {
		opts.Rows = func(_ context.Context, ks *keyspace.Keyspace) source.Source { return opts.Sources[ks] }
	}
	if opts.NullTTL == nil {
		opts.NullTTL = func(ks *keyspace.Keyspace) time.Duration { return ks.Timing.NullTTL }
	}
	if opts.Expires == nil {
		opts.Expires = func(*keyspace.Keyspace, string, time.Time) {}
	}
	if opts.Retry == nil {
		opts.Retry = func(*keyspace.Keyspace, []string, time.Duration) {}
	}
	if opts.Missed == nil {
		opts.Missed = func() {}
	}
	if opts.Wrote == nil {
		opts.Wrote = func(*keyspace.Keyspace, string) {}
	}
	if opts.Done == nil {
		opts.Done = func(*keyspace.Keyspace, outcome.Counts, []time.Duration) {}
	}
	queues := map[*budget.Budget]*queue{}
	for _, src := range opts.Sources {
		b := src.Budget()
		if queues[b] == nil {
			queues[b] = newQueue()
		} else { // keyspaces share it, so none's batches may take every connection
			queues[b].perKeyspace = max(b.State().Connections-1, 1)
		}
	}
	return &Refresher{opts: opts, cache: cache, idle: idle.NewReader(opts.Store), queues: queues, deletes: rate.NewLimiter(deletesPerSecond, source.MaxBatch)}
}
