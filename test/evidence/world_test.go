// Package evidence_test runs the binary, with configurations that state little, beside apps that it could hurt.
package evidence_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait
	testenv.Main(m, servers.Binlog()...)
}

const (
	plain  = `format { preset = "plain" }`
	absent = "(absent)"
)

type world struct {
	*testenv.Rig
	t      *testing.T
	daemon *testenv.Process
}

// keyspace is one named item, with a query and further lines.
func keyspace(query string, lines ...string) string {
	return fmt.Sprintf("%sscan { interval = \"200ms\" }\nkeyspace \"item\" {\nkey = \"item:<id>\"\nttl = \"12h\"\nquery = %q\n%s\n}\n",
		testenv.Unstated, query, strings.Join(lines, "\n"))
}

// products is that keyspace over the table product.
func products(lines ...string) string { return keyspace("SELECT id, name FROM product", lines...) }

// newWorld has twenty products, and no daemon yet.
func newWorld(t *testing.T, hcl string) *world {
	t.Parallel()
	w := &world{Rig: testenv.New(t, hcl), t: t}
	w.Products(20)
	return w
}

// start returns once the daemon has sampled the cache, and follows the binlog if it is to.
func (w *world) start() {
	w.t.Helper()
	w.daemon = w.Start("run")
	w.awaitStatus("leader item")
	if w.Keyspace.Follow != nil {
		w.catchUp()
	}
}

// catchUp waits until the follower has acted on every change so far.
func (w *world) catchUp() {
	w.t.Helper()
	now := w.Store.Now()
	testenv.Eventually(w.t, "the follower to catch up", func() bool {
		record, _ := follow.Load(w.t.Context(), w.App, w.Keyspace.Label)
		return record != nil && record.Current.After(now)
	})
}

// awaitLastRecheck waits until the follower is done with every change so far.
func (w *world) awaitLastRecheck() {
	w.t.Helper()
	state, err := binlog.New(w.MySQL, w.Config.Database, nil).Inspect(w.t.Context())
	testenv.Must(w.t, err)
	testenv.Eventually(w.t, "the last recheck", func() bool {
		record, _ := follow.Load(w.t.Context(), w.App, w.Keyspace.Label)
		return record != nil && record.Position.Compare(state.End) >= 0
	})
}

// resync has the daemon resync the keyspace with no row changing, and waits until it has.
func (w *world) resync(table string) {
	w.t.Helper()
	w.DB.Do("RENAME TABLE " + table + " TO aside, aside TO " + table)
	w.awaitResync()
}

func (w *world) awaitResync() {
	w.t.Helper()
	w.daemon.Await("resync: done")
}

func key(id any) string { return fmt.Sprint("item:", id) }

func row(id int, name string) string { return fmt.Sprintf(`{"id":%d,"name":%q}`, id, name) }

// set writes as an app whose TTL is shorter than Stoker's.
func (w *world) set(id any, value string) {
	w.t.Helper()
	testenv.Must(w.t, w.App.Set(w.t.Context(), key(id), value, time.Hour).Err())
}

// cache has the app cache a range of products, with ID in the value standing for each one's.
func (w *world) cache(from, to int, value string) {
	for id := from; id <= to; id++ {
		w.set(id, strings.ReplaceAll(value, "ID", fmt.Sprint(id)))
	}
}

const asQueried = `{"id":ID,"name":"pID"}`

// get uses no command that counts as a read.
func (w *world) get(id any) string {
	value := w.App.GetRange(w.t.Context(), key(id), 0, -1) // a key of another type gives ""
	exists := w.App.Exists(w.t.Context(), key(id))
	testenv.Must(w.t, exists.Err())
	if exists.Val() == 0 {
		return absent
	}
	return value.Val()
}

func (w *world) field(id any, name string) string {
	return w.App.HGet(w.t.Context(), key(id), name).Val()
}

func (w *world) want(id any, value string) {
	w.t.Helper()
	if got := w.get(id); got != value {
		w.t.Errorf("%s holds %q, want %q", key(id), got, value)
	}
}

func (w *world) await(id any, value string) {
	w.t.Helper()
	testenv.Eventually(w.t, key(id)+" to hold "+value, func() bool { return w.get(id) == value })
}

func (w *world) entries() int { return len(w.App.Keys(w.t.Context(), "item:*[0-9]").Val()) }

func (w *world) awaitEntries(n int) {
	w.t.Helper()
	testenv.Eventually(w.t, fmt.Sprint(n, " entries"), func() bool { return w.entries() == n })
}

// says runs a command, and checks its exit code and that it prints some phrases.
func (w *world) says(code int, command string, phrases ...string) {
	w.t.Helper()
	if said := saidBy(w.Run(code, strings.Fields(command)...)); !testenv.HasAll(said, phrases...) {
		w.t.Errorf("stoker %s lacks some of %q:\n%s", command, phrases, said)
	}
}

func saidBy(p *testenv.Process) string {
	return strings.Join(strings.Fields(p.Stdout.String()+p.Stderr.String()), " ")
}

func (w *world) awaitStatus(phrases ...string) {
	w.t.Helper()
	var said string
	defer func() {
		if w.t.Failed() {
			w.t.Log(said)
		}
	}()
	testenv.Eventually(w.t, fmt.Sprintf("status to say %q", phrases), func() bool {
		said = saidBy(w.Run(0, "status"))
		return testenv.HasAll(said, phrases...)
	})
}

// awaitRenewal cuts a key's TTL, and waits until it is longer again.
func (w *world) awaitRenewal(id any) {
	w.t.Helper()
	const left = 7 * time.Second // a little more than a refresh comes ahead of an expiry
	w.App.PExpire(w.t.Context(), key(id), left)
	testenv.Eventually(w.t, "a refresh of "+key(id), func() bool { return w.App.PTTL(w.t.Context(), key(id)).Val() > left })
}

// awaitEvidence waits until the keyspace's record in Redis has some text.
func (w *world) awaitEvidence(text string) {
	w.t.Helper()
	testenv.Eventually(w.t, "the evidence to have "+text, func() bool {
		return strings.Contains(w.App.Get(w.t.Context(), evidence.Key("item")).Val(), text)
	})
}
