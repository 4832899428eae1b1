// Package bloomsync builds a keyspace's Bloom filter from its database, publishes it in Redis and adds new
// rows to it. It seals a filter only while no row can be missing from it, so that readers know when to trust a refusal.
// It can instead keep up an app's own Redisson filter.
package bloomsync

import (
	"context"
	"crypto/sha256"
	_ "embed" // the scripts
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// Options are what a Filter stands on.
type Options struct {
	Store  *redisconn.Store
	Lister source.Lister
	Log    hclog.Logger
	// Filters is how many filters, this one included, poll for new ids on the Lister's budget.
	Filters int
	// Follower, unless it is nil, tells how far the rows that the source logs have been added.
	Follower func(context.Context) (Follower, error)
}

// Filter keeps one keyspace's filter. Its methods may run at the same time, in one process or in
// several, except that Tend and TopUp must each have one caller at a time.
type Filter struct {
	opts Options
	ks   *keyspace.Keyspace
	// query identifies the settings that decide which keys exist.
	query  string
	app    *appFilter // nil for Stoker's own layout
	reader *filter.Reader

	seen    map[string]time.Time // the ids above the floor that Tend has added, and when it first saw them
	seenIn  string               // for an app's filter, the build that they were added to
	failure error                // of the last poll
	rest    rest
	pace    pace
	drift   drift

	topUpTook time.Duration // the last time

	folded atomic.Int64 // how many ids of the last build were added in their folded spelling too
}

// New returns the filter of a keyspace that has a bloom block. It talks to neither server.
func New(opts Options, ks *keyspace.Keyspace) *Filter {
	if opts.Log == nil {
		opts.Log = hclog.NewNullLogger()
	}
	f := &Filter{opts: opts, ks: ks, reader: filter.NewReader(opts.Store.Client, ks.Label), pace: newPace()}
	settings := fmt.Appendf(nil, "%q %q %q", ks.Keys, ks.IDColumn+ks.Origin(), ks.Query)
	if r := ks.Bloom.Redisson; r != nil {
		f.app = &appFilter{Filter: redisson.New(opts.Store.Client, ks)}
		settings = fmt.Appendf(settings, " %q %q %q", r.Name, r.Codec, r.Element)
	}
	f.query = fmt.Sprintf("%.8x", sha256.Sum256(settings))
	return f
}

//go:embed steps.lua
var stepsSource string

var steps = redis.NewScript(stepsSource)

// step runs one of the steps in steps.lua. Those of a build also name its staging key.
func (f *Filter) step(ctx context.Context, name, staging string, args ...any) *redis.Cmd {
	l := f.ks.Label
	keys := []string{l.Bloom(), l.Added(), filter.InfoKey(l), l.Key("lease:bloom"), fleet.LeaderLease(l)}
	if staging != "" {
		keys = append(keys, staging)
	}
	return steps.Run(ctx, f.opts.Store.Client, keys, append([]any{name, f.query}, args...)...)
}

// record is the part of the info hash that only this package reads.
type record struct {
	Query string `redis:"query"`
	Build string `redis:"build"` // the token of the last build that was published
	IDs   int64  `redis:"ids"`   // its count
	Floor string `redis:"floor"` // the id above which polls read; "" for no polls

	// A count that had halved and waits for a second build, and when it was taken, in Unix ms.
	Unconfirmed   int64 `redis:"doubted"`
	UnconfirmedAt int64 `redis:"doubted_at"`

	Receipt redisson.Receipt `redis:"receipt"` // of the last merge into an app's filter
}

func (f *Filter) loadRecord(ctx context.Context) (rec record, err error) {
	if err := f.opts.Store.Client.HGetAll(ctx, filter.InfoKey(f.ks.Label)).Scan(&rec); err != nil {
		return record{}, fmt.Errorf("reading the filter's record: %w", err)
	}
	if rec.Query != f.query {
		return record{}, nil
	}
	return rec, nil
}
