// Package restore hears of keys that have been deleted, and hands them on to be filled again.
//
// It listens with CLIENT TRACKING in broadcast mode, which needs no change to the server's settings.
// That names each key that was touched and not what befell it, so a key counts as deleted if it is then
// found missing, whether an app deleted it or it expired. Nor does it name the key's database; see databases.
package restore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// backlog bounds the touched keys that wait to be looked up.
	backlog = 100_000
	// batchSize is how many keys share a look-up. Apps' commands wait behind it, so it is small.
	batchSize = 250
	// gather is the rest after a look-up that was not full, so that steady writes share the next.
	gather = 5 * time.Millisecond
	// roomEvery is how long a reading of Redis's memory is trusted.
	roomEvery = 100 * time.Millisecond
	// perSecond bounds how often one key is handed on. One that goes more often is looked up again when the second ends.
	perSecond = 10
)

// Why deletes were missed, besides redisconn.ErrNearFull.
var (
	errDeaf    = errors.New("deletes went unheard for a while")
	errOverrun = errors.New("keys changed faster than they could be restored")
)

// Options is what Watch works with.
type Options struct {
	Store     *redisconn.Store
	Keyspaces keyspace.Set

	// Began, unless nil, is called once listening has begun.
	Began func()
	// Wanted reports whether a key is to be restored. It must not block.
	Wanted func(ks *keyspace.Keyspace, key string) bool
	// Submit takes the keys that have gone.
	Submit intent.Submit
	// Missed is told that keys may have gone without being handed on; first of all, when listening has
	// begun. It must not block.
	Missed func(ks *keyspace.Keyspace, why error)
}

type touched struct {
	ks  *keyspace.Keyspace
	key string
}

// watch is one connection's worth of listening.
type watch struct {
	Options
	queue     chan touched
	databases *databases // nil if only hot keys are wanted, which are filled whenever they are missing

	room     error
	roomSeen time.Time

	recent     map[touched]int  // how often each key has gone in this second
	secondEnds <-chan time.Time // nil while recent is
}

// Watch listens to one shard until ctx ends or the connection fails. A server that does not allow it
// gives redisconn.ErrNoTracking. Where no keyspace has restore = true, it may also give redisconn.ErrUnsafeFeed.
func Watch(ctx context.Context, sh redisconn.Shard, opts Options) error {
	coldToo := slices.ContainsFunc(opts.Keyspaces, func(ks *keyspace.Keyspace) bool { return ks.Restore })
	w := &watch{Options: opts, queue: make(chan touched, backlog)}
	if coldToo {
		w.databases = newDatabases(sh, opts)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return opts.Store.Listen(ctx, sh, redisconn.Listener{
		Keyspaces: opts.Keyspaces,
		Insists:   coldToo, // hot keys are also polled, and nothing else would bring the others back
		Heard:     w.hear,
		Began: func() {
			if opts.Began != nil {
				opts.Began()
			}
			for _, ks := range opts.Keyspaces {
				opts.Missed(ks, errDeaf)
			}
			if coldToo {
				wg.Go(func() { w.databases.learn(ctx) })
			}
			wg.Go(func() { w.work(ctx) })
		},
	})
}

func (w *watch) hear(key string) {
	ks, _ := w.Keyspaces.Owner(key)
	if ks == nil || !w.Wanted(ks, key) {
		return
	}
	select {
	case w.queue <- touched{ks, key}:
	default:
		w.Missed(ks, errOverrun)
		w.notLookedUp()
	}
}

func (w *watch) notLookedUp() {
	if w.databases != nil {
		w.databases.missedSome()
	}
}

func (w *watch) work(ctx context.Context) {
	for {
		var next touched
		select {
		case <-ctx.Done():
			return
		case <-w.secondEnds:
			w.endSecond()
			continue
		case next = <-w.queue:
		}
		batch, more := map[*keyspace.Keyspace][]string{next.ks: {next.key}}, min(len(w.queue), batchSize-1)
		for range more {
			next = <-w.queue
			batch[next.ks] = append(batch[next.ks], next.key)
		}
		for ks, keys := range batch {
			if err := w.handOn(ctx, ks, keys); err != nil {
				w.Missed(ks, err)
			}
		}
		if more < batchSize-1 {
			_ = loop.Sleep(ctx, gather)
		}
	}
}

func (w *watch) handOn(ctx context.Context, ks *keyspace.Keyspace, keys []string) error {
	gone, err := w.missing(ctx, keys)
	if err == nil && w.databases != nil {
		gone, err = w.databases.ours(ctx, keys, gone)
	}
	if err != nil {
		w.notLookedUp()
		return err
	}
	if len(gone) == 0 {
		return nil
	}
	// Near maxmemory the key may have been evicted, and filling it would evict another.
	if time.Since(w.roomSeen) > roomEvery {
		w.room, w.roomSeen = w.Store.CheckRoom(ctx), time.Now()
	}
	if w.room != nil {
		return w.room
	}
	if w.recent == nil {
		w.recent, w.secondEnds = map[touched]int{}, time.After(time.Second)
	}
	gone = slices.DeleteFunc(gone, func(key string) bool {
		w.recent[touched{ks, key}]++
		return w.recent[touched{ks, key}] > perSecond
	})
	if len(gone) == 0 {
		return nil
	}
	counts, err := w.Submit(ctx, intent.Work{Keyspace: ks, Why: intent.Deleted, Keys: gone})
	if counts[outcome.Dropped] > 0 {
		return errOverrun
	}
	return err
}

// endSecond queues again the keys that perSecond held back.
func (w *watch) endSecond() {
	for t, times := range w.recent {
		if times > perSecond {
			w.hear(t.key)
		}
	}
	w.recent, w.secondEnds = nil, nil
}

// missing first tries to settle a batch with one command, since most of what is touched was written.
func (w *watch) missing(ctx context.Context, keys []string) ([]string, error) {
	// In a Cluster one command cannot span slots. top takes an EXISTS of a single key for an app's read.
	if w.Store.Topology != redisconn.Cluster && len(keys) > 1 {
		n, err := w.Store.Client.Exists(ctx, keys...).Result()
		if !redisconn.Refused(err) && (err != nil || n == int64(len(keys))) { // a sharded service may refuse it too
			return nil, err
		}
	}
	return entries.New(w.Store.Client, w.Store.Now).Missing(ctx, keys)
}
