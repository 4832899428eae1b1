package redisconn

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// narrowAfter is how long a feed goes on covering the prefixes of a listener that has left.
const narrowAfter = 250 * time.Millisecond

// ErrBusy ends a listener on a shard whose keys are written too often to be worth hearing of.
var ErrBusy = errors.New("keys are written too often to read each")

// Listener hears of the keys that are written, deleted or expire under some keyspaces' prefixes, in any database.
// Redis says neither which of those happened, nor who did it. A key may be heard twice.
type Listener struct {
	Keyspaces keyspace.Set
	// Insists is for a listener that cannot poll instead, and so takes even a feed that has no limit in Redis's memory.
	Insists bool
	// Limit, unless it is nil, ends the listener with ErrBusy once it allows no more keys.
	Limit *rate.Limiter
	// Began is called once keys are heard.
	Began func()
	// Heard must not wait: what is left unread stays in Redis's memory, and counts toward its maxmemory.
	Heard func(key string)
}

// Listen has a listener hear a shard until ctx ends or the connection fails. All the listeners of a shard share one
// connection. A server that does not allow it gives ErrNoTracking, and one that it could fill ErrUnsafeFeed.
func (s *Store) Listen(ctx context.Context, sh Shard, l Listener) error {
	stored, _ := s.watchers.LoadOrStore(sh.Addr, &watcher{store: s, shard: sh})
	w := stored.(*watcher)
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	joined := &listening{Listener: l, prefixes: prefixes(l.Keyspaces), end: end}
	if err := w.join(ctx, joined); err != nil {
		return err
	}
	defer w.leave(joined)
	l.Began()
	<-ctx.Done()
	return context.Cause(ctx)
}

// AwaitHeard returns once a shard's listeners have heard of every write that Redis had acknowledged when it was called.
func (s *Store) AwaitHeard(ctx context.Context, sh Shard) error {
	var f *feed
	if stored, ok := s.watchers.Load(sh.Addr); ok {
		w := stored.(*watcher)
		w.mu.Lock()
		f = w.feed
		w.mu.Unlock()
	}
	if f == nil {
		return errFeedEnded
	}
	return f.drain(ctx)
}

// watcher keeps one feed open for a shard's listeners. Each feed costs Redis something for every write that it covers,
// so it covers just their prefixes, and is replaced when those change.
type watcher struct {
	store *Store
	shard Shard

	listeners atomic.Pointer[[]*listening] // replaced whole, under mu

	mu   sync.Mutex
	feed *feed // nil while there is no listener
}

type listening struct {
	Listener
	prefixes []string
	end      context.CancelCauseFunc
}

func (w *watcher) all() []*listening {
	if all := w.listeners.Load(); all != nil {
		return *all
	}
	return nil
}

func (w *watcher) join(ctx context.Context, l *listening) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := append(slices.Clone(w.all()), l)
	if err := w.cover(ctx, all, l.Insists); err != nil {
		return err
	}
	w.listeners.Store(&all)
	return nil
}

func (w *watcher) leave(l *listening) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(w.all()), func(other *listening) bool { return other == l })
	w.listeners.Store(&rest)
	switch {
	case w.feed == nil:
	case len(rest) == 0:
		w.feed.close()
		w.feed = nil
	default:
		time.AfterFunc(narrowAfter, w.narrow) // not at once, since the others may be leaving too
	}
}

// narrow stops hearing what no listener wants any more. If that fails, the wider feed still serves.
func (w *watcher) narrow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.feed != nil {
		_ = w.cover(context.Background(), w.all(), w.feed.unsafe != nil)
	}
}

// cover sees that the feed is the one for some listeners. A new feed is open before the old one is drained and closed, so that those
// who were listening miss nothing.
func (w *watcher) cover(ctx context.Context, all []*listening, evenIfUnsafe bool) error {
	var keyspaces keyspace.Set
	for _, l := range all {
		keyspaces = append(keyspaces, l.Keyspaces...)
	}
	old, wanted := w.feed, prefixes(keyspaces)
	if old != nil && slices.Equal(old.prefixes, wanted) && (old.unsafe == nil || evenIfUnsafe) {
		return nil
	}
	f, err := w.store.openFeed(ctx, w.shard, wanted, evenIfUnsafe)
	if err != nil {
		return err
	}
	w.feed = f
	go func() { w.fail(f, f.each(w.tell)) }()
	if old != nil {
		defer old.close()
		if err := old.drain(context.WithoutCancel(ctx)); err != nil { // its listeners may have missed some keys
			w.endAll(err)
			f.close()
			return err
		}
	}
	return nil
}

func (w *watcher) tell(key string) {
	for _, l := range w.all() {
		switch {
		case !slices.ContainsFunc(l.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }):
		case l.Limit != nil && !l.Limit.Allow():
			l.end(ErrBusy)
		default:
			l.Heard(key)
		}
	}
}

// fail ends the listeners of a feed that has broken, unless it had been replaced or closed.
func (w *watcher) fail(f *feed, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.feed == f {
		w.endAll(err)
	}
}

func (w *watcher) endAll(err error) {
	for _, l := range w.all() {
		l.end(err)
	}
	w.feed = nil
	w.listeners.Store(nil)
}
