package wal

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// fixture is a stream of the table item, which has the row 1.
type fixture struct {
	*testenv.DB
	t       *testing.T
	ks      *keyspace.Keyspace
	log     *Log
	changes chan source.Change
}

func newFixture(t *testing.T, columns, query, settings string) *fixture {
	f := &fixture{DB: testenv.PostgresDatabase(t), t: t, changes: make(chan source.Change, 100)}
	f.Do("CREATE TYPE mood AS ENUM ('sad', 'it''s'); CREATE DOMAIN positive AS int; CREATE TABLE item (id int PRIMARY KEY, " + columns + "); " +
		"ALTER TABLE item REPLICA IDENTITY FULL; INSERT INTO item VALUES (1); CREATE TABLE mark (id int); CREATE PUBLICATION stoker FOR TABLE item, mark")
	cfg, err := config.Parse("test.hcl", fmt.Appendf(nil, `postgres { dsn = %q }
		keyspace "item" {
			key = "item:<id>"
			ttl = "1h"
			query = %q
			%s
			follow {}
		}
		keyspace "mark" {
			key = "mark"
			follow {
				action = "delete"
				table "mark" {}
			}
		}`, f.DSN, query, settings))
	testenv.Must(t, err)
	server, err := postgres.Open(cfg.Database, nil)
	testenv.Must(t, err)
	f.ks, f.log = cfg.All[0], New(server, "", cfg.All)
	state, err := f.log.Inspect(t.Context())
	testenv.Must(t, err)
	from, err := f.log.Start(t.Context(), state.End)
	testenv.Must(t, err)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = f.log.Read(t.Context(), from, state.Coverage, f)
	}()
	t.Cleanup(func() {
		<-ended
		_ = server.Close()
	})
	return f
}

func (f *fixture) Change(_ context.Context, c source.Change) error {
	f.changes <- c
	return nil
}

func (*fixture) Passed(source.Position) {}

// loaded returns what the query gives for item 1.
func (f *fixture) loaded() (value string) {
	f.t.Helper()
	testenv.Must(f.t, f.log.server.Budget().Do(f.t.Context(), budget.Refresh, func(t *budget.Ticket) error {
		rows, err := f.log.server.Table(f.ks).Load(f.t.Context(), t, []string{"1"})
		if err == nil {
			value = rows[0].Value
		}
		return err
	}))
	return value
}

// updatesOf runs a transaction, and returns the updates that the stream gives for it.
func (f *fixture) updatesOf(statements string) source.Updates {
	f.Do("BEGIN; " + statements + "; COMMIT")
	f.Do("INSERT INTO mark VALUES (1)")
	all := source.Updates{}
	for c := <-f.changes; c.Keyspace == f.ks; c = <-f.changes {
		maps.Copy(all, c.Updates)
	}
	return all
}

// wantUpdate compares item 1's update with what the query gives before and after a transaction.
func (f *fixture) wantUpdate(statements string) {
	f.t.Helper()
	before := f.loaded()
	got := f.updatesOf(statements)["1"]
	if want := (source.Update{Before: before, After: f.loaded()}); got != want || before == "" {
		f.t.Errorf("%q gave\n%q, want\n%q", statements, got, want)
	}
}

func (f *fixture) wantNoUpdate(statements string) {
	f.t.Helper()
	f.loaded()
	if got, has := f.updatesOf(statements)["1"]; has {
		f.t.Errorf("%q gave %q", statements, got)
	}
}

func TestAnUpdateHasTheValuesThatTheQueryGives(t *testing.T) {
	t.Parallel()
	kinds := [][]string{ // a type, and its values
		{"bigint", "-9223372036854775807", "5"}, {"numeric(30, 12)", "-0.0000000001", "123456789012345678.5"}, {"float8", "0.1::float8 + 0.2", "-1.5e300"},
		{"real", "0.1", "1e30"}, {"boolean", "true", "false"}, {"text", `'<é "😀" \ '`, "''"}, {"char(4)", "'a'", "''"}, {"bytea", `'\x00ff'`, "''"},
		{"date", "'1000-01-01'", "'2030-12-31'"}, {"timestamp", "'2030-01-01 00:00:00.12'", "'1969-12-31 23:59:59'"},
		{"timestamptz", "'2030-06-01 01:02:03.000004+05:30'", "'1971-01-01'"}, {"jsonb", `'{"b": 1.0,  "a": 1e2}'`, "'null'"},
		{"uuid", "gen_random_uuid()", "gen_random_uuid()"}, {"mood", "'it''s'", "'sad'"},
	}
	var columns []string
	sets := make([][]string, 3)
	for i, kind := range kinds {
		columns = append(columns, fmt.Sprintf("c_%d %s", i, kind[0]))
		for n, value := range []string{kind[1], kind[2], "NULL"} {
			sets[n] = append(sets[n], fmt.Sprintf("c_%d = %s", i, value))
		}
	}
	for _, c := range []struct{ query, settings string }{
		{"SELECT * FROM item", ""},
		{`select i.c_10 AS changed, "c_1" price, id, C_4 from item i`, "format {\nmember_names = \"camel_case\"\ntime_zone = \"Asia/Shanghai\"\n}"},
		{"SELECT id, c_0, c_4, c_7, c_9 FROM item", "shape = \"hash\"\ncounters = []"},
	} {
		f := newFixture(t, strings.Join(columns, ", "), c.query, c.settings)
		for _, set := range sets {
			f.wantUpdate("UPDATE item SET " + strings.Join(set, ", "))
		}
	}
}

func TestAnUpdateIsOfAWholeTransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "n numeric, big text", "SELECT id, n, big FROM item", "")
	f.Do("ALTER TABLE item ALTER big SET STORAGE EXTERNAL")
	f.wantUpdate("UPDATE item SET n = 1, big = repeat('x', 5000)")
	f.wantUpdate("UPDATE item SET n = 2; UPDATE item SET n = 3; SAVEPOINT s; UPDATE item SET n = 4; ROLLBACK TO s")
	for _, rest := range []string{
		"DELETE FROM item; INSERT INTO item VALUES (1, 6)", "TRUNCATE item; INSERT INTO item VALUES (1, 6)", "UPDATE item SET n = 'NaN'",
		"ALTER TABLE item ADD other int; UPDATE item SET n = 6", "UPDATE item SET big = repeat('x', 70000)", "UPDATE item SET id = 2",
	} {
		f.wantNoUpdate("UPDATE item SET n = 5; " + rest)
		f.updatesOf("UPDATE item SET id = 1, n = 0, big = NULL")
	}
	f.updatesOf("INSERT INTO item SELECT generate_series(2, 600)")
	f.wantNoUpdate("UPDATE item SET n = 7 WHERE id = 1; UPDATE item SET n = 8")
	f.Do("ALTER TABLE item REPLICA IDENTITY DEFAULT")
	f.wantNoUpdate("UPDATE item SET n = 9 WHERE id = 1")
}

func TestOnlyPlainColumnsThatPrintAlikeGiveUpdates(t *testing.T) {
	t.Parallel()
	for _, query := range []string{
		"SELECT id, n FROM item WHERE id < 100", "SELECT id, n # 1 AS n\n FROM item", "SELECT id, n::text FROM item",
		"SELECT id, n FROM ONLY item", "SELECT id, ok NOTNULL FROM item", "SELECT id, n, user FROM item",
		"SELECT id, n, list FROM item", "SELECT id, n, span FROM item", "SELECT id, n, count FROM item",
	} {
		f := newFixture(t, `n int, list int[], span interval, count positive, ok boolean DEFAULT true, "user" text`, query, "")
		f.wantNoUpdate("UPDATE item SET n = 1, list = '{1}', span = '1 day', count = 1, ok = false")
	}
}

func TestACellOfAnotherTypeThanTheQuerysGivesNoUpdate(t *testing.T) {
	t.Parallel()
	for _, types := range [][2]string{{"timestamptz", "timestamp"}, {"timestamp", "timestamptz"}, {"int", "text"}} {
		f := newFixture(t, "v "+types[0], "SELECT id, v FROM item", "")
		f.loaded()
		f.Do("ALTER TABLE item ALTER v TYPE " + types[1])
		if got, has := f.updatesOf("UPDATE item SET v = '2030-01-01'")["1"]; has {
			t.Errorf("%v gave %q", types, got)
		}
	}
}
