package scanner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// Above this many writes, of locks and by Stoker too, hearing of them costs Redis as much as sweeping at full pace.
	writesPerSecond = 10_000
	writesAtOnce    = 100_000
	// gather is how long written keys wait to be read together. A key that is written all the time is read once in each.
	gather = 200 * time.Millisecond
)

// ErrBusy ends Listen on a shard whose keys are written too often to be worth hearing of.
var ErrBusy = redisconn.ErrBusy

// Listen gives timers to the envelopes that others write on a shard, until ctx ends or the connection fails. It calls
// began once writes are heard, and returns nil at once if Heard is empty. Its errors are those of Store.Listen.
func (s *Scanner) Listen(ctx context.Context, target redisconn.Shard, began func()) error {
	heard := s.Heard()
	if len(heard) == 0 {
		return nil
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Writes went unheard before this, and will after it. Either way the sweeps have to catch up.
	sh, l := s.shard(target), &listener{written: map[string]int{}}
	defer func() {
		if sh.listener.Swap(nil) != nil {
			sh.hurry.Store(true)
		}
	}()
	return s.opts.Store.Listen(ctx, target, redisconn.Listener{
		Keyspaces: heard,
		Limit:     sh.writes,
		Began: func() {
			sh.hurry.Store(true)
			sh.listener.Store(l)
			began()
			wg.Go(func() { stop(s.readWritten(ctx, sh, l)) })
		},
		Heard: func(key string) {
			if ks, _ := heard.Owner(key); ks != nil && l.count(key, 1) > writesAtOnce {
				stop(ErrBusy)
			}
		},
	})
}

// Wrote tells the listener of a write by this process, which has set any timer that it needs.
func (s *Scanner) Wrote(ks *keyspace.Keyspace, key string) {
	sh, ours := s.shards.Load(s.opts.Store.ShardOf(key).Tag)
	if !ours || !ks.HasEnvelopes() {
		return
	}
	if l := sh.(*shard).listener.Load(); l != nil {
		l.count(key, -1)
	}
}

// listener holds the keys that were written lately. Redis names a key once if two clients write it in the same
// instant. If one is Stoker, the other's write waits for the sweep.
type listener struct {
	mu      sync.Mutex
	written map[string]int // how many more writes were heard than this process made
}

// count returns how many keys are held.
func (l *listener) count(key string, writes int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written[key] += writes
	return len(l.written)
}

// take returns the keys that others have written. A write of ours that was heard before it was reported
// may be among them, which costs only a read.
func (l *listener) take() (keys []string) {
	l.mu.Lock()
	written := l.written
	l.written = map[string]int{}
	l.mu.Unlock()
	for key, writes := range written {
		if writes > 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *Scanner) readWritten(ctx context.Context, sh *shard, l *listener) error {
	for loop.Sleep(ctx, gather) == nil {
		owned := map[*keyspace.Keyspace][]string{}
		for _, key := range l.take() {
			ks, _ := s.opts.Keyspaces.Owner(key)
			owned[ks] = append(owned[ks], key)
		}
		for ks, keys := range owned {
			for page := range slices.Chunk(keys, pageSize) {
				var waited time.Duration
				err := s.cache.Timed(&waited).Count(ctx, &ks.Format, page, func(i int, e entries.Entry) bool {
					if e.Form == codec.Envelope {
						s.opts.Timers.Expires(ks, page[i], e.Expiry)
					}
					return true
				})
				if err == nil {
					err = sh.rest(ctx, waited)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return context.Cause(ctx)
}
