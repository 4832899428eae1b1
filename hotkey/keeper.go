package hotkey

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	// maxProbes bounds the keys that one Keep probes in a keyspace. More than that take turns.
	maxProbes = 2000
	// batchSize is how many keys share a pipeline. Apps' commands wait behind it, so it is small.
	batchSize = 250
)

// keeper looks after one keyspace's hot keys on one shard.
type keeper struct {
	*Tracker
	ks  *keyspace.Keyspace
	tag string

	loaded  time.Time // of the snapshot that the two lists follow
	watches []*watch  // in the order of their turns
	cooled  []string  // promoted, and to be unwrapped
}

func (k *keeper) keep(ctx context.Context) (counts outcome.Counts, failure error) {
	now := k.opts.Store.Now()
	if record := k.opts.Hot.Of(k.ks); !record.Loaded.Equal(k.loaded) {
		k.follow(record, now)
	}
	k.watches = slices.DeleteFunc(k.watches, func(w *watch) bool { return !w.until.After(now) })

	turn := k.watches[:min(len(k.watches), maxProbes)]
	for batch := range slices.Chunk(turn, batchSize) {
		failure = k.tend(ctx, batch, &counts)
		if failure != nil {
			break
		}
	}
	if len(turn) < len(k.watches) {
		k.watches = append(k.watches[len(turn):], turn...)
	}
	for _, w := range k.watches {
		if w.remind(now, k.ks.Timing.Lead()) {
			k.opts.Expires(k.ks, w.key, w.expiry)
		}
	}

	if err := cmp.Or(failure, k.demote(ctx, &counts)); err != nil {
		return counts, fmt.Errorf("keeping the hot keys of %s: %w", k.ks.Label, err)
	}
	return counts, nil
}

// follow brings the lists in line with a snapshot. Keys that are newly hot get the next turn.
func (k *keeper) follow(record hotset.Snapshot, now time.Time) {
	watched := make(map[string]bool, len(k.watches))
	for _, w := range k.watches {
		watched[w.key], w.until = true, record.Hot[w.key].Until
	}
	var fresh []*watch
	for key, m := range record.Hot {
		if !watched[key] && k.belongs(k.ks, k.tag, key) {
			fresh = append(fresh, newWatch(key, m.Until))
		}
	}
	k.loaded, k.watches, k.cooled = record.Loaded, append(fresh, k.watches...), nil
	for _, key := range record.Promoted {
		if !record.IsHot(key, k.unwrapsBy(now)) && k.belongs(k.ks, k.tag, key) {
			k.cooled = append(k.cooled, key)
		}
	}
}

// wraps reports whether plain entries are promoted to envelopes. Without a hotkey block only pins are hot.
func (k *keeper) wraps() bool {
	if k.ks.Hotkey == nil {
		return k.ks.Logical
	}
	return k.ks.Hotkey.Wrap && (k.opts.ReadsEnvelopes == nil || k.opts.ReadsEnvelopes(k.ks))
}

// unwrapsBy returns the time at which a promoted key has to be hot to stay wrapped. Where the settings
// no longer promote to envelopes, none stays.
func (k *keeper) unwrapsBy(now time.Time) time.Time {
	if k.wraps() {
		return now
	}
	return now.Add(math.MaxInt64)
}

// tend probes some keys, has the missing ones filled, and reads those that have changed.
func (k *keeper) tend(ctx context.Context, batch []*watch, counts *outcome.Counts) error {
	ttls := make([]time.Duration, len(batch))
	before := time.Now()
	if err := k.cache.TTLs(ctx, keysOf(batch), func(i int, ttl time.Duration) { ttls[i] = ttl }); err != nil {
		return err
	}
	after := time.Now()

	var missing, wrap, notOurs []string
	var changed []*watch
	var probes []probe
	for i, w := range batch {
		p := probe{ttls[i], before, after}
		switch {
		case p.ttl == entries.NoKey:
			if w.miss(after) {
				missing, notOurs = append(missing, w.key), append(notOurs, w.key)
			}
		case w.hit(p):
			changed, probes = append(changed, w), append(probes, p)
		}
	}
	if len(missing) > 0 {
		// Keys that find no room are still missing at their next try.
		_, _ = k.opts.Submit(ctx, intent.Work{Keyspace: k.ks, Why: intent.Deleted, Keys: missing})
	}

	now := k.opts.Store.Now()
	failure := k.cache.Read(ctx, &k.ks.Format, keysOf(changed), func(i int, e entries.Entry) bool {
		w := changed[i]
		w.read, w.expiry, w.reminded = probes[i], e.Expiry, now
		switch {
		case e.Form == codec.Plain && !e.Expiry.IsZero() && k.wraps() && k.ks.Format.CanPromote(e.Value):
			wrap, w.read = append(wrap, w.key), probe{}
		case e.Form != codec.Envelope || probes[i].ttl == entries.NoTTL:
			notOurs = append(notOurs, w.key)
		}
		if !e.Expiry.IsZero() {
			k.opts.Expires(k.ks, w.key, e.Expiry)
		}
		return true
	})
	if len(wrap) > 0 {
		promoted, err := k.opts.Submit(ctx, intent.Work{Keyspace: k.ks, Why: intent.Promote, Keys: wrap})
		counts.Add(promoted)
		failure = cmp.Or(failure, err)
	}
	if k.wraps() {
		// Any envelope of ours has gone from these keys, so the next one there may be the app's.
		failure = cmp.Or(failure, hotset.Disown(ctx, k.opts.Store.Client, k.ks.Label, notOurs))
	}
	return failure
}

// demote unwraps one batch of the keys that have cooled. Those that fail come again with the next snapshot.
func (k *keeper) demote(ctx context.Context, counts *outcome.Counts) error {
	n := min(len(k.cooled), batchSize)
	keys, rdb := k.cooled[:n], k.opts.Store.Client
	k.cooled = k.cooled[n:]

	// The snapshot may be older than our last demotion, and than an envelope that the app wrote after it.
	keys, err := hotset.Cooled(ctx, rdb, k.ks.Label, keys, k.unwrapsBy(k.opts.Store.Now()))
	if err != nil {
		return err
	}
	demoted, err := k.unwrap(ctx, k.ks, keys, intent.Demote)
	counts.Add(demoted)
	return err
}

// unwrap demotes those of some promoted keys that still hold an envelope of ours, and forgets the others.
func (t *Tracker) unwrap(ctx context.Context, ks *keyspace.Keyspace, keys []string, why intent.Reason) (outcome.Counts, error) {
	var unwrap, leave []string
	err := t.cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		// Our envelopes always have a TTL. In a logical keyspace an envelope is what readers expect.
		if ttl == entries.NoTTL || ks.Logical {
			leave = append(leave, keys[i])
		} else {
			unwrap = append(unwrap, keys[i])
		}
	})
	err = cmp.Or(err, hotset.Disown(ctx, t.opts.Store.Client, ks.Label, leave))
	if err != nil || len(unwrap) == 0 {
		return outcome.Counts{}, err
	}
	return t.opts.Submit(ctx, intent.Work{Keyspace: ks, Why: why, Keys: unwrap})
}

// Unwrap demotes every key that a keyspace promoted, hot or not, and returns how many it found. It is for
// a keyspace that is no longer configured.
func (t *Tracker) Unwrap(ctx context.Context, ks *keyspace.Keyspace) (found int, err error) {
	record, err := hotset.Load(ctx, t.opts.Store.Client, ks.Label)
	keys := slices.DeleteFunc(record.Promoted, func(key string) bool { _, ours := ks.ID(key); return !ours })
	for batch := range slices.Chunk(keys, batchSize) {
		_, failure := t.unwrap(ctx, ks, batch, intent.Retire)
		err = cmp.Or(err, failure)
	}
	return len(keys), err
}

func keysOf(watches []*watch) []string {
	keys := make([]string, len(watches))
	for i, w := range watches {
		keys[i] = w.key
	}
	return keys
}

const (
	// A key that stays missing has no row, or none that can be cached. The wait between fills doubles.
	firstRestoreWait = time.Second
	lastRestoreWait  = 30 * time.Second

	// remindEvery spaces the reminders of an expiry, each of which can cost a query.
	remindEvery = time.Second
)

// probe is what PTTL said of a key, at some moment between two readings of our clock.
type probe struct {
	ttl           time.Duration
	before, after time.Time
}

// agrees reports whether two probes can be of the same entry: nearly every write moves the end of a TTL.
func (p probe) agrees(q probe) bool {
	const rounding = 5 * time.Millisecond
	switch {
	case p.after.IsZero() || q.after.IsZero():
		return false
	case p.ttl == entries.NoTTL || q.ttl == entries.NoTTL:
		return p.ttl == q.ttl
	}
	elapsed := p.ttl - q.ttl
	return elapsed >= q.before.Sub(p.after)-rounding && elapsed <= q.after.Sub(p.before)+rounding
}

// watch is what a keeper remembers of one hot key. until, expiry and reminded are on Redis's clock.
type watch struct {
	key   string
	until time.Time // when it cools

	read     probe     // the one that led to the entry being read; zero if it must be read again
	expiry   time.Time // of that entry; zero if it never comes due
	reminded time.Time

	restore timing.Backoff
}

func newWatch(key string, until time.Time) *watch {
	return &watch{key: key, until: until, restore: timing.Backoff{First: firstRestoreWait, Longest: lastRestoreWait}}
}

// miss notes that the key is missing, and reports whether it is time to try a fill.
func (w *watch) miss(now time.Time) bool {
	w.read, w.expiry = probe{}, time.Time{}
	if w.restore.Waiting(now) {
		return false
	}
	w.restore.Fail(now)
	return true
}

// hit notes that the key exists, and reports whether its entry has to be read.
func (w *watch) hit(p probe) bool {
	w.restore.Reset()
	return !w.read.agrees(p)
}

// remind reports whether to tell of the expiry again. Timers are kept only for the near future, and a
// refresh that fails is not tried again unless something asks for it.
func (w *watch) remind(now time.Time, lead time.Duration) bool {
	left := w.expiry.Sub(now)
	if left <= 0 || left > lead+2*remindEvery || now.Sub(w.reminded) < remindEvery {
		return false
	}
	w.reminded = now
	return true
}
