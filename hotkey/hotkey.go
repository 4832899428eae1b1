// Package hotkey finds the most read keys and keeps them from ever expiring. It watches access with
// short MONITOR windows and from clients' reports, estimates rates, records who is hot in Redis, and
// tells the refresher what each hot key needs.
package hotkey

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
)

// Options is what a Tracker works with.
type Options struct {
	Store     *redisconn.Store
	Keyspaces keyspace.Set
	Log       hclog.Logger

	// Hot must be reloaded about once a second.
	Hot *hotset.View

	// DryRun logs which keys would become hot, and writes nothing.
	DryRun bool

	// Submit takes the keys to promote or demote, and the hot keys that are missing.
	Submit intent.Submit
	// ReadsEnvelopes, unless nil, reports whether a keyspace's app is known to read them. Its keys stay plain otherwise.
	ReadsEnvelopes func(ks *keyspace.Keyspace) bool
	// Expires is told when a hot entry expires, and told again as that draws near.
	Expires func(ks *keyspace.Keyspace, key string, expiry time.Time)
}

// Tracker looks after the hot keys of any number of shards. For each shard, one goroutine at a time
// may call Watch, and one may call Keep for each keyspace.
type Tracker struct {
	opts     Options
	cache    *entries.Cache
	samplers sync.Map // tag → *sampler
	keepers  sync.Map // tag → keyspace → *keeper
}

// New returns a Tracker.
func New(opts Options) *Tracker {
	return &Tracker{opts: opts, cache: entries.New(opts.Store.Client, opts.Store.Now)}
}

// Window is what one Watch saw and did.
type Window struct {
	Commands int           // seen on the primary and its replicas together
	Open     time.Duration // the longest that MONITOR was open on any of them
	Admitted int           // keys that became hot
}

// Gap returns a random pause to make before the next Watch.
func Gap() time.Duration { return monitor.Gap() }

// Watch listens to a shard's primary and replicas for one short window, adds what clients have reported,
// and brings the record of the shard's hot keys up to date. A server that refuses MONITOR is no error.
func (t *Tracker) Watch(ctx context.Context, sh redisconn.Shard) (Window, error) {
	stored, ok := t.samplers.Load(sh.Tag)
	if !ok {
		stored, _ = t.samplers.LoadOrStore(sh.Tag, newSampler(t))
	}
	s := stored.(*sampler)
	window, failure := s.observe(ctx, sh)
	for _, ks := range t.opts.Keyspaces {
		admitted, err := t.decide(ctx, sh, ks, s.traffic[ks])
		window.Admitted, failure = window.Admitted+admitted, cmp.Or(failure, err)
	}
	return window, failure
}

// Report takes a client's estimate of how often it read each key since its last report, about a second
// ago. Keys on shards that are not being watched are ignored. It is safe for concurrent use.
func (t *Tracker) Report(ks *keyspace.Keyspace, reads map[string]float64) {
	const implausible = 1e12 // also keeps sums finite
	for key, n := range reads {
		if _, ok := ks.ID(key); ok && n > 0 && n < implausible {
			if s, ok := t.samplers.Load(t.opts.Store.ShardOf(key).Tag); ok && ks.Hotkey != nil {
				s.(*sampler).traffic[ks].report(key, n)
			}
		}
	}
}

// Keep gives some keyspaces' hot keys on a shard what they need: promotion, a timer or a fill. It demotes those
// that have cooled. It is meant to be called four times a second, and may wait for the keyspaces' sources.
func (t *Tracker) Keep(ctx context.Context, sh redisconn.Shard, keyspaces keyspace.Set) (counts outcome.Counts, failure error) {
	if t.opts.DryRun {
		return counts, nil
	}
	stored, ok := t.keepers.Load(sh.Tag)
	if !ok {
		keepers := map[*keyspace.Keyspace]*keeper{}
		for _, ks := range t.opts.Keyspaces {
			keepers[ks] = &keeper{Tracker: t, ks: ks, tag: sh.Tag}
		}
		stored, _ = t.keepers.LoadOrStore(sh.Tag, keepers)
	}
	for _, ks := range keyspaces {
		k := stored.(map[*keyspace.Keyspace]*keeper)[ks]
		kept, err := k.keep(ctx)
		counts.Add(kept)
		failure = cmp.Or(failure, err)
	}
	return counts, failure
}

// Forget drops what is known of a shard that is no longer ours. Its hot keys stay on record in Redis.
func (t *Tracker) Forget(sh redisconn.Shard) {
	t.samplers.Delete(sh.Tag)
	t.keepers.Delete(sh.Tag)
}

// belongs reports whether a key is an entry of a keyspace, on the shard with the given tag.
func (t *Tracker) belongs(ks *keyspace.Keyspace, tag, key string) bool {
	_, ok := ks.ID(key)
	return ok && t.opts.Store.ShardOf(key).Tag == tag
}
