package testenv

import (
	"fmt"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the apps' driver
	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

var sharedPostgres func() (*servers.Postgres, error)

// Postgres starts a PostgreSQL for this test alone, with some further settings.
func Postgres(t testing.TB, settings ...string) *servers.Postgres {
	t.Helper()
	server, err := servers.StartPostgres(settings...)
	Must(t, err)
	t.Cleanup(server.Stop)
	return server
}

// PostgresDatabase gives the test an empty database on the shared PostgreSQL. A transaction that stays open there
// holds up the start of every other test's stream of changes.
func PostgresDatabase(t testing.TB) *DB {
	t.Helper()
	server, err := sharedPostgres()
	Must(t, err)
	return PostgresDatabaseOn(t, server)
}

// PostgresDatabaseOn gives the test an empty database on some PostgreSQL.
func PostgresDatabaseOn(t testing.TB, server *servers.Postgres) *DB {
	t.Helper()
	name := fmt.Sprint("test", databases.Add(1))
	admin := sqlx.MustOpen("pgx", server.DSN("postgres"))
	defer admin.Close()
	_, err := admin.Exec("CREATE DATABASE " + name)
	Must(t, err)
	return PostgresAt(t, server.DSN(name), name)
}

// PostgresAt opens a database that exists. Its statements are not prepared, so they outlast DDL.
func PostgresAt(t testing.TB, dsn, name string) *DB {
	db := sqlx.MustOpen("pgx", dsn+"&default_query_exec_mode=simple_protocol")
	t.Cleanup(func() { db.Close() })
	return &DB{DB: db, DSN: dsn, Name: name, Postgres: true, t: t}
}

// EachDatabase runs a test side by side on an empty database of each kind.
func EachDatabase(t *testing.T, test func(t *testing.T, db *DB)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *DB{"mysql": Database, "postgres": PostgresDatabase} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// Either returns the SQL for the database's kind.
func (db *DB) Either(mysql, postgres string) string {
	if db.Postgres {
		return postgres
	}
	return mysql
}
