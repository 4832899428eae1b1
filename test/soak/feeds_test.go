//go:build soak

package soak

import (
	"flag"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

var chosenFeeds = flag.String("feeds", "binlog", "those to run side by side, of binlog,wal,mysql-poll,postgres-poll")

// feed is a database, and how Stoker learns of its changes.
type feed struct {
	postgres bool
	polls    bool
}

var feeds = map[string]feed{
	"binlog":        {},
	"wal":           {postgres: true},
	"mysql-poll":    {polls: true},
	"postgres-poll": {postgres: true, polls: true},
}

// eachFeed runs a test on a new database for each feed that is chosen.
func eachFeed(t *testing.T, test func(*world, *testenv.DB)) {
	t.Parallel()
	t.Logf("SEED=%d", drawSeed())
	for name := range strings.SplitSeq(*chosenFeeds, ",") {
		f, known := feeds[name]
		if !known {
			t.Fatalf("there is no feed %q", name)
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := &world{t: t, ctx: t.Context(), feed: f, server: f.startServer(t)}
			db := testenv.DatabaseOn(t, w.server)
			w.logged = writer{DB: db.DB, postgres: f.postgres}
			switch {
			case f.polls:
				w.unlogged = new(w.logged)
				w.logged.touch = ", updated_at = CURRENT_TIMESTAMP(6)"
			case f.postgres: // whose log has every write to a table that is published
				db.Do("CREATE PUBLICATION stoker")
			default:
				w.unlogged = &writer{DB: sqlx.MustOpen("mysql", db.DSN+"?sql_log_bin=0")}
				t.Cleanup(func() { w.unlogged.Close() })
			}
			test(w, db)
		})
	}
}

// startServer gives polling a server whose log has no rows.
func (f feed) startServer(t *testing.T) testenv.Server {
	switch {
	case f.postgres && f.polls:
		return testenv.Postgres(t, "wal_level=replica")
	case f.postgres:
		return testenv.Postgres(t)
	case f.polls:
		return testenv.MySQL(t)
	default:
		return testenv.MySQL(t, servers.Binlog()...)
	}
}

// resumes reports whether the feed goes on where it was after a break. The others have every keyspace resynced.
func (f feed) resumes() bool { return !f.postgres && !f.polls }

// setting is what a follow block needs for the feed.
func (f feed) setting() string {
	if f.polls {
		return `changed_at = "updated_at"`
	}
	return ""
}

// createTable makes a table that the feed can follow.
func (f feed) createTable(db *testenv.DB, name string) {
	db.Do("CREATE TABLE " + name + " (id BIGINT PRIMARY KEY, name VARCHAR(40) NOT NULL, views BIGINT NOT NULL DEFAULT 0)")
	switch {
	case f.polls:
		db.Do("ALTER TABLE " + name + " ADD updated_at " + db.Either("DATETIME(6)", "timestamptz") + " NOT NULL DEFAULT CURRENT_TIMESTAMP(6)")
		db.Do("CREATE INDEX " + name + "_updated_at ON " + name + " (updated_at)")
	case f.postgres:
		db.Do("ALTER PUBLICATION stoker ADD TABLE " + name)
	}
}

// writer changes rows, in a way that the feed either sees or does not.
type writer struct {
	*sqlx.DB
	postgres bool
	touch    string // further assignments, for polling
}

func (w writer) exec(statement string, args ...any) error {
	_, err := w.Exec(w.Rebind(statement), args...)
	return err
}

// update returns the statement that makes an assignment in some rows.
func (w writer) update(table, assignment, condition string) string {
	return w.Rebind("UPDATE " + table + " SET " + assignment + w.touch + " WHERE " + condition)
}

func (w writer) upsert(table string, id int, name string) error {
	otherwise := "ON DUPLICATE KEY UPDATE"
	if w.postgres {
		otherwise = "ON CONFLICT (id) DO UPDATE SET"
	}
	return w.exec("INSERT INTO "+table+" (id, name) VALUES (?, ?) "+otherwise+" name = ?"+w.touch, id, name, name)
}
