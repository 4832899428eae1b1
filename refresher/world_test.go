package refresher

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const logical = `mode = "logical"`

// products is a keyspace over testenv.Products, with further settings.
func products(settings string) string {
	return "keyspace \"product\" {\nkey = \"product:<id>\"\nquery = \"SELECT * FROM product\"\nttl = \"1h\"\n" + settings + "\n}"
}

// world is a Refresher on a rig, with what it has reported so far.
type world struct {
	*testenv.Rig
	*Refresher
	t   *testing.T
	ctx context.Context

	hot      sync.Map // key → anything
	expiries sync.Map // key → time.Time
	retried  sync.Map // key → time.Duration
	missed   atomic.Bool
	queries  atomic.Int64

	mu     sync.Mutex
	totals outcome.Counts
}

// newWorld has 20 products on a standalone Redis of its own.
func newWorld(t *testing.T, settings string) *world {
	t.Helper()
	t.Parallel()
	r := testenv.New(t, products(settings))
	r.Products(20)
	return on(t, r)
}

func on(t *testing.T, r *testenv.Rig) *world {
	t.Helper()
	w := &world{Rig: r, t: t, ctx: t.Context()}
	w.Refresher = New(Options{
		Store: r.Store, Sources: r.Sources(), Log: r.Log,
		Hot:     func(_ *keyspace.Keyspace, key string) bool { _, hot := w.hot.Load(key); return hot },
		Expires: func(_ *keyspace.Keyspace, key string, expiry time.Time) { w.expiries.Store(key, expiry) },
		Retry: func(_ *keyspace.Keyspace, keys []string, within time.Duration) {
			for _, key := range keys {
				w.retried.Store(key, within)
			}
		},
		Missed: func() { w.missed.Store(true) },
		Done: func(_ *keyspace.Keyspace, counts outcome.Counts, _ []time.Duration) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.totals.Add(counts)
		},
	})
	r.AfterQuery(func() {})
	ticket := w.ticket()
	defer ticket.Release()
	_, err := w.opts.Sources[r.Keyspace].Describe(w.ctx, ticket) // so that only loads count as queries
	testenv.Must(t, err)
	w.afterQueries(func(int) {})
	return w
}

// keepEvidence has the gate go by what the refresher meets, where it would take every kind of entry for known.
func (w *world) keepEvidence() {
	keeper := evidence.New(evidence.Options{Store: w.Store, Subjects: []evidence.Subject{{Keyspace: w.Keyspace}}, Log: w.Log})
	_, err := keeper.Review(w.ctx, w.Keyspace)
	testenv.Must(w.t, err)
	w.opts.Evidence = keeper
}

func (w *world) ticket() *budget.Ticket {
	ticket, err := w.MySQL.Budget().Acquire(w.ctx, budget.Refresh)
	testenv.Must(w.t, err)
	return ticket
}

// afterQueries has hook run while each later query's result is held. It numbers them from 1.
func (w *world) afterQueries(hook func(n int)) {
	w.queries.Store(0)
	w.AfterQuery(func() { hook(int(w.queries.Add(1))) })
}

// duringLoad has the app act while the next query's result is held.
func (w *world) duringLoad(app func()) {
	w.afterQueries(func(n int) {
		if n == 1 {
			app()
		}
	})
}

// start works the queue until the returned function is called, or the test ends.
func (w *world) start() (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { w.Refresher.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func (w *world) reported() outcome.Counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.totals
}

// await waits until n keys have been reported in all.
func (w *world) await(n int) (outcome.Counts, error) { //nolint:unparam // the shape that gives takes
	w.t.Helper()
	testenv.Eventually(w.t, fmt.Sprint(n, " keys to be reported"), func() bool { return w.reported().Total() >= n })
	return w.reported(), nil
}

func (w *world) reload(keys ...string) (outcome.Counts, error) {
	ticket := w.ticket()
	defer ticket.Release()
	return w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Asked, Keys: keys, Ticket: ticket})
}

// fill fills keys as hot ones that were deleted, which get a null marker if they have no row.
func (w *world) fill(keys ...string) (outcome.Counts, error) {
	for _, key := range keys {
		if _, was := w.hot.Swap(key, true); !was {
			defer w.hot.Delete(key)
		}
	}
	ticket := w.ticket()
	defer ticket.Release()
	return w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Deleted, Keys: keys, Ticket: ticket})
}

// gives returns a check of a call that must succeed.
func (w *world) gives(want outcome.Counts) func(outcome.Counts, error) {
	return func(got outcome.Counts, err error) {
		w.t.Helper()
		if err != nil || got != want {
			w.t.Errorf("got %v (error %v), want %v", got, err, want)
		}
	}
}

// fails returns a check of a call that must fail for n keys.
func (w *world) fails(n int) func(outcome.Counts, error) {
	return func(got outcome.Counts, err error) {
		w.t.Helper()
		if err == nil || got != (outcome.Counts{outcome.Failed: n}) {
			w.t.Errorf("got %v (error %v), want %d failed", got, err, n)
		}
	}
}

func (w *world) set(key, value string, ttl time.Duration) {
	w.t.Helper()
	testenv.Must(w.t, w.App.Set(w.ctx, key, value, ttl).Err())
}

func (w *world) ttl(key string) time.Duration {
	w.t.Helper()
	ttl, err := w.App.PTTL(w.ctx, key).Result()
	testenv.Must(w.t, err)
	return ttl
}

// update is an app's write: it changes the row, then deletes the key.
func (w *world) update(id int, name string) {
	w.DB.Do("UPDATE product SET name = ? WHERE id = ?", name, id)
	testenv.Must(w.t, w.App.Del(w.ctx, key(id)).Err())
}

func (w *world) holds(key string, form codec.Form, value string) {
	w.t.Helper()
	if e := w.Entry(key); e.Form != form || e.Value != value {
		w.t.Errorf("%s is %v %.200q, want %v %.200q", key, e.Form, e.Value, form, value)
	}
}

// lives checks a key's TTL, less the time that a slow test may have taken.
func (w *world) lives(key string, least, most time.Duration) {
	w.t.Helper()
	if ttl := w.ttl(key); ttl <= max(0, least-time.Minute) || ttl > most {
		w.t.Errorf("%s has the TTL %v, want %v to %v", key, ttl, least, most)
	}
}

func (w *world) hasNoLocks(ids ...int) {
	w.t.Helper()
	for _, id := range ids {
		if w.App.Exists(w.ctx, key(id)+":updating").Val() != 0 {
			w.t.Errorf("the lock of %s lingers", key(id))
		}
	}
}

func key(id int) string { return "product:" + strconv.Itoa(id) }

func keyRange(from, to int) (keys []string) {
	for id := from; id <= to; id++ {
		keys = append(keys, key(id))
	}
	return keys
}

func row(id int, name string) string { return fmt.Sprintf(`{"id":%d,"name":%q}`, id, name) }

// envelope expires after the given time, or has expired if that is negative.
func envelope(value string, in time.Duration) string {
	return fmt.Sprintf(`{"expire_time":%d,"value":%s}`, time.Now().Add(in).Unix(), value)
}

// behaviours runs tests in turn on one rig for each topology. Each starts from 1,200 products and an empty cache.
func behaviours(t *testing.T, tests map[string]func(w *world)) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products(logical))
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				r.DB.Do("DROP TABLE IF EXISTS product")
				r.Products(1200)
				for _, sh := range r.Store.Shards() {
					testenv.Must(t, r.Store.Node(sh.Addr).FlushAll(t.Context()).Err())
				}
				test(on(t, r))
			})
		}
	})
}

func (w *world) submit(why intent.Reason, keys []string) (outcome.Counts, error) {
	return w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: why, Keys: keys})
}

func (w *world) due(ks *keyspace.Keyspace, keys []string) {
	_, err := w.Submit(w.ctx, intent.Work{Keyspace: ks, Why: intent.Due, Keys: keys})
	testenv.Must(w.t, err)
}

// restore reports whether all the keys found room in the queue.
func (w *world) restore(ks *keyspace.Keyspace, keys []string) bool {
	counts, err := w.Submit(w.ctx, intent.Work{Keyspace: ks, Why: intent.Deleted, Keys: keys})
	testenv.Must(w.t, err)
	return counts[outcome.Dropped] == 0
}
