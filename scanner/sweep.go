package scanner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// pageSize is how many keys one SCAN visits. Apps' commands wait behind a page, so it is small.
const pageSize = 250

// pageTries is how often a page may time out before its sweep fails.
const pageTries = 3

// record is what a sweep has seen, so far or in all.
type record struct {
	Result
	keys       int64 // of any kind, that the shard had at its start
	pages      int   // of keys
	fields     int64 // that are entries
	fieldPages int
	bytes      int           // of the entries that it read
	horizon    time.Duration // the shortest for which it set timers
	findings   findings
}

type sweep struct {
	*Scanner
	record
	target redisconn.Shard
	shard  *shard
	pace   pace

	// sample is what was seen since the coming expiries were last estimated; nil at full pace.
	sample  map[keyspace.Label]*keystats.Stats
	due     map[*keyspace.Keyspace][]string
	hashes  map[*keyspace.Keyspace]*entries.FieldScan // those among the page's keys whose fields are entries
	expired []finding                                 // reused from page to page
	// counted has the page's keys that need not be read again if the page is tried again.
	counted map[string]bool
	// waited is the page's time in round trips. The time spent parsing its entries is not Redis's.
	waited time.Duration
}

// Sweep visits every key of one shard once.
// A cursor means nothing to another server, so a sweep that fails is begun again, never resumed.
func (s *Scanner) Sweep(ctx context.Context, target redisconn.Shard) (Result, error) {
	w := sweep{Scanner: s, target: target, shard: s.shard(target), hashes: map[*keyspace.Keyspace]*entries.FieldScan{}}
	if err := w.run(ctx); err != nil {
		w.shard.hurry.Store(true)
		return Result{}, fmt.Errorf("sweeping %s: %w", target.Addr, err)
	}
	done := w.record
	w.shard.last = &done
	w.shard.locks.turn()
	return w.Result, nil
}

func (w *sweep) run(ctx context.Context) (err error) {
	var prefixes []string
	for _, ks := range w.opts.Keyspaces {
		prefixes = append(prefixes, ks.Keys.Prefix(), ks.Locks().Prefix())
	}
	node, match := w.opts.Store.Node(w.target.Addr), keyspace.Glob(prefixes...)
	w.keys, err = node.DBSize(ctx).Result()
	if err != nil {
		return err
	}
	w.Keyspaces = w.newStats()
	w.begin()
	for cursor := uint64(0); w.pages == 0 || cursor != 0; {
		if err := w.await(ctx); err != nil {
			return err
		}
		w.waited = 0
		cursor, err = w.page(ctx, node, match, cursor)
		if err != nil {
			return err
		}
		w.pages++
		for ks, keys := range w.due {
			w.opts.Due(ctx, ks, keys)
		}
		if err := w.shard.rest(ctx, w.waited); err != nil {
			return err
		}
		for ks, scan := range w.hashes {
			if err := w.readFields(ctx, ks, scan); err != nil {
				return err
			}
		}
	}
	w.Ended, w.Took, w.Cycle = w.opts.Store.Now(), time.Since(w.pace.start), w.cycle()
	for _, c := range w.Keyspaces {
		c.Taken = w.Ended
	}
	return nil
}

func (s *Scanner) newStats() map[keyspace.Label]*keystats.Stats {
	all := map[keyspace.Label]*keystats.Stats{}
	for _, ks := range s.opts.Keyspaces {
		all[ks.Label] = keystats.New(cmp.Or(ks.Timing.TTL+ks.Timing.Jitter, keystats.DefaultSpan))
		all[ks.Label].Began = s.opts.Store.Now()
	}
	return all
}

// page visits the keys at a cursor, and returns the next. It bears with a stall: a long sweep that
// began again after each one would never reach its last keys.
func (w *sweep) page(ctx context.Context, node redis.Cmdable, match string, cursor uint64) (next uint64, err error) {
	w.due, w.counted = map[*keyspace.Keyspace][]string{}, make(map[string]bool, len(w.counted))
	for range pageTries {
		var keys []string
		began := time.Now()
		keys, next, err = node.Scan(ctx, cursor, match, pageSize).Result()
		w.waited += time.Since(began)
		if err == nil {
			err = w.visit(ctx, keys)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return next, err
}

// visit reads one page of keys.
func (w *sweep) visit(ctx context.Context, keys []string) error {
	w.findHashes(keys)
	owned, locks := map[*keyspace.Keyspace][]string{}, map[*keyspace.Keyspace][]string{}
	for _, key := range keys {
		if w.counted[key] {
			continue
		}
		if ks, _ := w.opts.Keyspaces.Owner(key); ks != nil {
			owned[ks] = append(owned[ks], key)
		} else if ks, isLock := w.neighbour(key); isLock {
			locks[ks] = append(locks[ks], key)
		} else if ks != nil {
			w.Keyspaces[ks.Label].Foreign++
			w.counted[key] = true
		}
	}
	for ks, keys := range owned {
		if err := w.read(ctx, ks, keys); err != nil {
			return err
		}
	}
	defer func(began time.Time) { w.waited += time.Since(began) }(time.Now())
	for ks, names := range locks {
		c := w.Keyspaces[ks.Label]
		if err := w.shard.locks.inspect(ctx, w.opts.Store.Client, names, c); err != nil {
			return err
		}
		for _, name := range names {
			w.counted[name] = true
		}
		if len(c.LongLockNames) > 0 {
			w.findings.lock = c.LongLockNames[0]
		}
	}
	return nil
}

// read counts some entries of a keyspace, and sees that each envelope is refreshed in time.
func (w *sweep) read(ctx context.Context, ks *keyspace.Keyspace, keys []string) error {
	now := w.opts.Store.Now()
	c, sample, dueBy := w.Keyspaces[ks.Label], w.sample[ks.Label], now.Add(ks.Timing.Lead())
	expired, handOn := w.expired[:0], w.handOn(ks)
	err := w.cache.Timed(&w.waited).Count(ctx, &ks.Format, keys, func(i int, e entries.Entry) bool {
		key := keys[i]
		handOn(key, e)
		if ks.Format.IsUnstatedMarker(e.Entry) {
			e.Form = codec.Marker
		}
		c.Count(key, e.Entry, now)
		if sample != nil {
			sample.Count(key, e.Entry, now)
		}
		w.counted[key], w.bytes = true, w.bytes+len(e.Raw)
		switch {
		case e.Form == codec.Unreadable || e.Form == codec.Oversize:
			w.findings.odd = finding{ks: ks, key: key, form: e.Form}
		case e.Form != codec.Envelope:
		case e.Expiry.After(dueBy):
			w.opts.Timers.Expires(ks, key, e.Expiry)
		default:
			w.due[ks] = append(w.due[ks], key)
			if !e.Expiry.After(now) {
				expired = append(expired, finding{ks, key, e.Form, e.Expiry})
			}
		}
		return true
	})
	if c.Envelopes > 0 {
		w.heard.noteEnvelope(ks)
	}
	w.countExpired(ctx, ks, expired, now)
	w.expired = expired
	return err
}

// handOn returns what takes each entry of a keyspace that the sweep reads.
func (w *sweep) handOn(ks *keyspace.Keyspace) func(string, entries.Entry) {
	if w.opts.Read == nil {
		return func(string, entries.Entry) {}
	}
	return w.opts.Read(w.target, ks)
}

// countExpired tells the entries that are overdue from those that stop_after_idle has let expire. One of
// those that has been read since is overdue only once it has had time to wake.
func (w *sweep) countExpired(ctx context.Context, ks *keyspace.Keyspace, expired []finding, now time.Time) {
	keys := make([]string, len(expired))
	for i, f := range expired {
		keys[i] = f.key
	}
	c, began := w.Keyspaces[ks.Label], time.Now()
	times := w.idle.Times(ctx, ks, keys)
	w.waited += time.Since(began)
	for i, unread := range times {
		late := now.Sub(expired[i].expiry)
		if unread != idle.Unknown {
			late = min(late, unread-ks.WakeWithin())
		}
		if late < 0 || unread != idle.Unknown && unread >= ks.StopAfterIdle {
			c.Idle++
			continue
		}
		c.CountOverdue(late)
		w.findings.noteLate(expired[i])
	}
}

// neighbour returns the keyspace that a key which is no entry belongs with: as its lock, or by its prefix.
func (w *sweep) neighbour(key string) (nearest *keyspace.Keyspace, isLock bool) {
	for _, ks := range w.opts.Keyspaces {
		if _, ok := ks.Locks().ID(key); ok {
			return ks, true
		}
		if !ks.Keys.Single() && strings.HasPrefix(key, ks.Keys.Prefix()) {
			nearest = ks
		}
	}
	return nearest, false
}
