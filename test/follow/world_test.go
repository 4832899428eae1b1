// Package follow_test runs an engine that follows the binlog of a real server.
package follow_test

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hitrate"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// gtids is what MySQL needs to say when a commit is visible. MariaDB always can, and ignores these.
var gtids = servers.Binlog("--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON")

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait for rechecks
	testenv.Main(m, gtids...)
}

// products is a keyspace of the rig's table, with some more settings.
func products(settings string) string {
	return fmt.Sprintf("keyspace \"product\" {\nkey = \"product:<id>\"\nttl = \"1h\"\nquery = \"SELECT id, name FROM product\"\n%s\n}\n", settings)
}

// deleted is a keyspace of the rig's table that has no query.
func deleted(label string) string {
	return fmt.Sprintf("keyspace %[1]q {\nkey = \"%[1]s:<id>\"\nfollow {\naction = \"delete\"\ntable \"product\" {}\n}\n}\n", label)
}

func row(id int, name string) string { return fmt.Sprintf(`{"id":%d,"name":%q}`, id, name) }

// world is a rig, and an engine that does the work of the follower's and the keyspaces' leases.
type world struct {
	*testenv.Rig
	t    *testing.T
	log  *binlog.Log
	stop func()

	queries    atomic.Int64 // for some keyspace's rows or ids
	afterQuery atomic.Pointer[func()]
}

// newWorld has ten products on the shared server, and no engine yet.
func newWorld(t *testing.T, hcl string) *world {
	t.Parallel()
	return newWorldOn(t, testenv.Database(t), hcl)
}

func newWorldOn(t *testing.T, db *testenv.DB, hcl string) *world {
	w := &world{Rig: testenv.With(t, db, redisconn.Standalone, hcl), t: t}
	w.Products(10)
	return w
}

// start returns once the engine has read to the log's end.
func (w *world) start() *world {
	w.t.Helper()
	w.launch()
	w.catchUp()
	return w
}

func (w *world) launch() {
	ctx, cancel := context.WithCancel(w.t.Context())
	e, err := engine.Open(ctx, w.Config, engine.Options{Log: w.Log, Observers: []engine.Observer{w}})
	testenv.Must(w.t, err)
	e.Prepare(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { e.Run(ctx) })
	wg.Go(func() { e.Follow(ctx) })
	for _, ks := range w.Config.All {
		wg.Go(func() { e.Lead(ctx, ks, e.Store.Now()) })
	}
	w.stop = sync.OnceFunc(func() {
		cancel()
		wg.Wait()
		e.Close()
	})
	w.t.Cleanup(w.stop)
}

func (w *world) Query(label keyspace.Label, _ time.Duration, _ error) {
	if label == "" {
		return
	}
	w.queries.Add(1)
	if hook := w.afterQuery.Load(); hook != nil {
		(*hook)()
	}
}

func (*world) Batch(keyspace.Label, outcome.Counts, []time.Duration) {}
func (*world) Request(keyspace.Label, time.Duration, error)          {}
func (*world) Window(time.Duration, int)                             {}
func (*world) Apps(hitrate.Counts)                                   {}

func (w *world) recordOf(label keyspace.Label) follow.Record {
	r, err := follow.Load(w.t.Context(), w.App, label)
	testenv.Must(w.t, err)
	if r == nil {
		return follow.Record{}
	}
	return *r
}

func (w *world) record() follow.Record { return w.recordOf(w.Keyspace.Label) }

// catchUp waits until every change so far has had its first check.
func (w *world) catchUp() {
	w.t.Helper()
	now := w.Store.Now()
	for _, ks := range w.Config.All.Followed() {
		testenv.Eventually(w.t, "the follower to catch up", func() bool { return w.recordOf(ks.Label).Current.After(now) })
	}
}

func (w *world) end() source.Position {
	w.t.Helper()
	if w.log == nil {
		w.log = binlog.New(w.MySQL, w.Config.Database, nil)
		_, err := w.log.Inspect(w.t.Context())
		testenv.Must(w.t, err)
	}
	end, err := w.log.End(w.t.Context())
	testenv.Must(w.t, err)
	return end
}

// settle waits until every change so far has had its last check, or its resync. With no labels, that is in
// every keyspace.
func (w *world) settle(labels ...keyspace.Label) {
	w.t.Helper()
	if labels == nil {
		w.catchUp()
		for _, ks := range w.Config.All.Followed() {
			labels = append(labels, ks.Label)
		}
	}
	end := w.end()
	for _, label := range labels {
		testenv.Eventually(w.t, "the changes to settle", func() bool { return w.recordOf(label).Position.Compare(end) >= 0 })
		w.awaitJob(w.Config.All.Named(label), jobs.Resync)
	}
}

func (w *world) awaitJob(ks *keyspace.Keyspace, kind jobs.Kind) {
	w.t.Helper()
	j, _ := jobs.New(w.Store, ks, kind)
	testenv.Eventually(w.t, "the end of the "+string(kind), func() bool {
		r, err := j.Load(w.t.Context())
		return err == nil && j.Due(r) == ""
	})
}

func (w *world) set(key, value string) {
	testenv.Must(w.t, w.App.Set(w.t.Context(), key, value, time.Hour).Err())
}

// cache sets the keys of some products as the rig made them.
func (w *world) cache(ids ...int) {
	for _, id := range ids {
		w.set(fmt.Sprint("product:", id), row(id, fmt.Sprint("p", id)))
	}
}

const absent = "(absent)"

func (w *world) get(key string) string {
	value, err := w.App.Get(w.t.Context(), key).Result()
	if err != nil {
		return absent
	}
	return value
}

func (w *world) want(key, value string) {
	w.t.Helper()
	if got := w.get(key); got != value {
		w.t.Errorf("%s holds %s, want %s", key, got, value)
	}
}

func (w *world) await(key, value string) {
	w.t.Helper()
	testenv.Eventually(w.t, key+" to hold "+value, func() bool { return w.get(key) == value })
}

func (w *world) wantNoResync() {
	w.t.Helper()
	if n := w.record().Resyncs; n > 0 {
		w.t.Errorf("there were %d resyncs", n)
	}
}

func (w *world) awaitLog(text string) {
	w.t.Helper()
	testenv.Eventually(w.t, "a log line with "+text, func() bool { return strings.Contains(w.Logs.String(), text) })
}

// answer asks the first keyspace's filter, as an app would.
func (w *world) answer(key string) filter.Answer {
	answers, err := filter.NewReader(w.App, w.Keyspace.Label).Test(w.t.Context(), key)
	testenv.Must(w.t, err)
	return answers[0]
}

// awaitFilter waits until the filter refuses a key that has no row.
func (w *world) awaitFilter() {
	w.t.Helper()
	testenv.Eventually(w.t, "the filter to be in use", func() bool { return w.answer(w.Keyspace.Key("987654321")) == filter.Absent })
}

// exactFilter passes no bogus key of these tests by chance.
const exactFilter = "bloom { false_positive_rate = 0.000000001 }\n"
