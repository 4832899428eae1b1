package mysql_test

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	. "github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// TestMain seeds the property test, so that a run can be repeated. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

// fixture is a database of its own, a source that reads it, and a ticket.
type fixture struct {
	*testenv.DB
	t      testing.TB
	server *Server
	ticket *budget.Ticket

	queries, failures atomic.Int64
	backedOff         atomic.Bool
	afterQuery        func(err error) // if set
}

func setUp(t testing.TB, statements ...string) *fixture {
	t.Helper()
	f := &fixture{DB: testenv.Database(t), t: t}
	f.SetMaxOpenConns(1) // so that a test's SET and LOCK TABLES last
	for _, s := range statements {
		f.Do(s)
	}
	f.connect(f.DSN)
	return f
}

func (f *fixture) connect(dsn string) {
	f.t.Helper()
	server := must(Open(sqldb.Options{DSN: dsn, MaxConnections: 1}, func(_ keyspace.Label, _ time.Duration, err error) {
		f.queries.Add(1)
		if f.afterQuery != nil {
			f.afterQuery(err)
		}
		if err != nil {
			f.failures.Add(1)
		}
		if err != nil && ServerFailed(err) {
			f.backedOff.Store(true)
		}
	}))(f.t)
	f.t.Cleanup(func() { server.Close() })
	f.server, f.ticket = server, must(server.Budget().Acquire(f.t.Context(), budget.Bulk))(f.t)
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

type setting = func(*keyspace.Keyspace)

func asRows(ks *keyspace.Keyspace)    { ks.Shape = keyspace.Rows }
func asValue(ks *keyspace.Keyspace)   { ks.Shape, ks.Format.Text = keyspace.Value, true }
func singleKey(ks *keyspace.Keyspace) { ks.Keys, _ = keyspace.ParseTemplate("home", false) }

func orderBy(list string) setting { return func(ks *keyspace.Keyspace) { ks.OrderBy = list } }

func styled(style codec.RowStyle) setting {
	return func(ks *keyspace.Keyspace) { ks.Format.Rows = style }
}

type table struct {
	*sqldb.Table
	ks *keyspace.Keyspace
}

func past(id string) source.Cursor { return source.Cursor{After: id, Started: true} }

func (f *fixture) table(query string, settings ...setting) *table {
	keys := must(keyspace.ParseTemplate("k:<id>", false))(f.t)
	ks := &keyspace.Keyspace{Label: "k", Keys: keys, Query: query, IDColumn: "id", Shape: keyspace.Row}
	ks.Format = must(codec.Preset("stoker"))(f.t)
	ks.Lock = keyspace.PresetLock("stoker", keys)
	ks.Format.Zone = time.UTC
	for _, set := range settings {
		set(ks)
	}
	return &table{f.server.Table(ks), ks}
}

func found(id, value string) source.Row {
	return source.Row{ID: id, Outcome: source.Found, Value: value}
}
func absent(id string) source.Row  { return source.Row{ID: id, Outcome: source.Absent} }
func foreign(id string) source.Row { return source.Row{ID: id, Outcome: source.Foreign} }
func unfit(id string) source.Row   { return source.Row{ID: id, Outcome: source.Unfit} }

// expect loads the wanted rows' ids in one call.
func (f *fixture) expect(tb *table, want ...source.Row) {
	f.t.Helper()
	var ids []string
	for _, row := range want {
		ids = append(ids, row.ID)
	}
	sameRows(f.t, must(source.LoadAll(f.t.Context(), tb, f.ticket, ids))(f.t), want)
}

func sameRows(t testing.TB, got, want []source.Row) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d: %.60v", len(got), len(want), got)
	}
	for i, g := range got {
		if skipped := g.Outcome != source.Found && g.Outcome != source.Absent; g.Outcome != source.Unfit && skipped != g.Problem.Exists() {
			t.Errorf("row %d has the outcome %d and the cause %q", i, g.Outcome, g.Problem)
		}
		if w := want[i]; g.ID != w.ID || g.Outcome != w.Outcome || g.Value != w.Value || !strings.Contains(g.Problem.Error(), w.Problem.Cause) {
			t.Errorf("row %d:\n got %.40q %d %.1500s\nwant %.40q %d %.1500s", i, g.ID, g.Outcome, g.Value, w.ID, w.Outcome, w.Value)
		}
	}
}

func sameIDs(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got ids %q, want %q", got, want)
	}
}
