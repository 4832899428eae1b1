// Package databases_test holds each kind of database, and each feed of changes, to the same behaviour. It runs the binary.
package databases_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait
	testenv.Main(m, servers.Binlog()...)
}

const absent = "(absent)"

type world struct {
	*testenv.Rig
	t      *testing.T
	daemon *testenv.Process
}

func newWorld(t *testing.T, db *testenv.DB, hcl string, schema ...string) *world {
	for _, statement := range schema {
		db.Do(statement)
	}
	return &world{Rig: testenv.With(t, db, redisconn.Standalone, hcl), t: t}
}

// space writes a keyspace that is named after its key's first word.
func space(key, query string, lines ...string) string {
	label, _, _ := strings.Cut(key, ":")
	return fmt.Sprintf("keyspace %q {\nkey = %q\nttl = \"12h\"\nquery = %q\n%s\n}\n", label, key, query, strings.Join(lines, "\n"))
}

// numbers is a table n, whose column i has 1 to some count.
func numbers(db *testenv.DB, count int) string {
	digits := "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return db.Either(
		fmt.Sprintf("(SELECT * FROM (SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS i FROM %[1]s a, %[1]s b, %[1]s c, %[1]s e) m WHERE i <= %d) n", digits, count),
		fmt.Sprintf("generate_series(1, %d) n(i)", count))
}

// start returns once the daemon has read to the end of its feeds.
func (w *world) start() {
	w.t.Helper()
	w.daemon = w.Start("run")
	w.catchUp()
}

func (w *world) records() (all []follow.Record) {
	for _, ks := range w.Config.All.Followed() {
		r, err := follow.Load(w.t.Context(), w.App, ks.Label)
		testenv.Must(w.t, err)
		if r == nil {
			r = &follow.Record{}
		}
		all = append(all, *r)
	}
	return all
}

// catchUp waits until every change so far has had its first check.
func (w *world) catchUp() {
	w.t.Helper()
	now := w.Store.Now()
	testenv.Eventually(w.t, "the followers to catch up", func() bool {
		return !slices.ContainsFunc(w.records(), func(r follow.Record) bool { return !r.Current.After(now) })
	})
}

func (w *world) resyncs() (n int64) {
	for _, r := range w.records() {
		n += r.Resyncs
	}
	return n
}

func (w *world) wantNoResync() {
	w.t.Helper()
	if w.catchUp(); w.resyncs() > 0 {
		w.t.Error("there was a resync")
	}
}

func (w *world) set(key, value string) {
	testenv.Must(w.t, w.App.Set(w.t.Context(), key, value, time.Hour).Err())
}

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

func (w *world) check() check.Report { return check.Online(w.t.Context(), w.Config) }

// finding returns the one that has some words, and fails the test unless there is one of that level.
func (w *world) finding(level check.Level, words ...string) check.Finding {
	w.t.Helper()
	report := w.check()
	for _, f := range report {
		if f.Level == level && testenv.HasAll(f.Text+"; "+f.Cure, words...) {
			return f
		}
	}
	all, _ := json.MarshalIndent(report, "", " ")
	w.t.Fatalf("no %s has %q:\n%s", level, words, all)
	return check.Finding{}
}

// cure runs the SQL that check gives for a problem.
func (w *world) cure(words ...string) {
	w.t.Helper()
	_, sql, _ := strings.Cut(w.finding(check.Problem, words...).Cure, "run: ")
	for statement := range strings.SplitSeq(sql[:strings.LastIndex(sql, ";")], "; ") {
		w.DB.Do(statement)
	}
}

func (w *world) wantNoProblem() {
	w.t.Helper()
	for _, f := range w.check() {
		if f.Level == check.Problem {
			w.t.Errorf("check finds %+v", f)
		}
	}
}

func (w *world) isAudited() bool {
	proof, _ := audit.LoadProof(w.t.Context(), w.Store, w.Keyspace.Label)
	return !proof.Since.IsZero()
}
