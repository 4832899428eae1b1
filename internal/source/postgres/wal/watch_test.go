package wal_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/postgres/wal"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// changes implements source.ChangeHandler.
type changes chan source.Change

func (changes) Passed(source.Position) {}

func (all changes) Change(ctx context.Context, c source.Change) error {
	select {
	case all <- c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (all changes) next(t *testing.T) source.Change {
	t.Helper()
	select {
	case c := <-all:
		return c
	case <-time.After(time.Minute):
		t.Fatal("no change came")
		return source.Change{}
	}
}

func TestWatchCountsAColumnThatTheQueryHasBegunToRead(t *testing.T) {
	db := testenv.PostgresDatabase(t)
	db.Do("CREATE TABLE base (id int PRIMARY KEY, name text, price int, stock int)")
	db.Do("ALTER TABLE base REPLICA IDENTITY FULL")
	db.Do("INSERT INTO base SELECT generate_series(1, 3), 'old', 0, 0")
	db.Do("CREATE VIEW item AS SELECT id, name FROM base")
	db.Do("CREATE PUBLICATION stoker FOR TABLE base")
	cfg, err := config.Parse("test.hcl", fmt.Appendf(nil, `
		postgres { dsn = %q }
		keyspace "item" {
			key   = "item:<id>"
			ttl   = "1h"
			query = "SELECT * FROM item"
			follow {
				table "base" { watch = ["name"] }
			}
		}`, db.DSN))
	testenv.Must(t, err)
	server, err := postgres.Open(sqldb.Options{DSN: db.DSN}, nil)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })

	log, got := wal.New(server, "", cfg.All), make(changes)
	state, err := log.Inspect(t.Context())
	testenv.Must(t, err)
	from, err := log.Start(t.Context(), state.End)
	testenv.Must(t, err)
	var reading sync.WaitGroup
	reading.Go(func() { _ = log.Read(t.Context(), from, state.Coverage, got) })
	t.Cleanup(reading.Wait)

	// wantNamed changes the stock of row 1, the price of row 2 and the name of row 3.
	wantNamed := func(when string, want ...string) {
		t.Helper()
		db.Do("UPDATE base SET stock = stock + (id = 1)::int, price = price + (id = 2)::int, name = name || repeat('x', (id = 3)::int)")
		if ids := got.next(t).IDs; !slices.Equal(slices.Sorted(slices.Values(ids)), want) {
			t.Errorf("%s, the change names %q, want %q", when, ids, want)
		}
	}
	wantNamed("at first", "3")

	db.Do("CREATE OR REPLACE VIEW item AS SELECT id, name, price FROM base")
	_, err = log.End(t.Context())
	testenv.Must(t, err)
	if c := got.next(t); c.Unknown == "" {
		t.Fatalf("the new view gives %+v, and no resync", c)
	}
	wantNamed("before the query is analysed again", "1", "2", "3")

	_, err = log.Inspect(t.Context())
	testenv.Must(t, err)
	wantNamed("after that", "2", "3")
}
