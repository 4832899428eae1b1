// Package refresher is the only part of the daemon that writes cache entries. The other workers decide
// which keys, and when.
//
// Apps change a row and then delete or set its key; they take no lock and tell nobody. Every protocol
// here is therefore built so that a row read before such a change cannot stay cached after it.
package refresher

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
)

// Options is what a Refresher works with. Every function may be nil.
type Options struct {
	Store  *store.Store
	Source *source.Source
	Log    hclog.Logger

	// DryRun counts what would be written, and takes no lock and writes nothing.
	DryRun bool

	// Hot reports whether a key is hot. Hot keys go first, and come due even when they are plain.
	Hot func(ks *keyspace.Keyspace, key string) bool
	// NullTTL overrides a keyspace's null TTL.
	NullTTL func(ks *keyspace.Keyspace) time.Duration
	// Expires is told the expiry of each entry that will come due.
	Expires func(ks *keyspace.Keyspace, key string, expiry time.Time)
	// Done is told how each batch went, and how long after its expiry each due entry was written.
	Done func(ks *keyspace.Keyspace, counts tally.Counts, lateness []time.Duration)
}

// Refresher runs the write protocols. It is safe for concurrent use.
type Refresher struct {
	opts   Options
	cache  *entries.Cache
	queue  *queue
	shelf  shelf
	warned sync.Map
}

// New returns a Refresher. Keys that are queued wait until Run is called.
func New(opts Options) *Refresher {
	if opts.Hot == nil {
		opts.Hot = func(*keyspace.Keyspace, string) bool { return false }
	}
	if opts.NullTTL == nil {
		opts.NullTTL = func(ks *keyspace.Keyspace) time.Duration { return ks.Timing.NullTTL }
	}
	if opts.Expires == nil {
		opts.Expires = func(*keyspace.Keyspace, string, time.Time) {}
	}
	if opts.Done == nil {
		opts.Done = func(*keyspace.Keyspace, tally.Counts, []time.Duration) {}
	}
	return &Refresher{opts: opts, cache: entries.New(opts.Store.Client, opts.Store.Now), queue: newQueue()}
}
