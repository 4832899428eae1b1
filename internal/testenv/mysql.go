package testenv

import (
	"database/sql/driver"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// One MySQL serves a whole test binary, because starting one takes seconds. Run stops it.
var (
	sharedMySQL func() (*servers.MySQL, error)
	databases   atomic.Int64
)

// Main runs a package's tests, removes what they shared, and exits. A package that uses Database or
// Binary must call it from TestMain. mysqlArgs are further arguments of the shared MySQL.
func Main(m *testing.M, mysqlArgs ...string) { os.Exit(Run(m, mysqlArgs...)) }

// Run is Main for a TestMain that has more to do afterwards. It returns the exit code.
func Run(m *testing.M, mysqlArgs ...string) int {
	var server *servers.MySQL
	sharedMySQL = sync.OnceValues(func() (_ *servers.MySQL, err error) {
		server, err = servers.StartMySQL(mysqlArgs...)
		return server, err
	})
	var postgres *servers.Postgres
	sharedPostgres = sync.OnceValues(func() (_ *servers.Postgres, err error) {
		postgres, err = servers.StartPostgres()
		return postgres, err
	})
	code := m.Run()
	if postgres != nil {
		postgres.Stop()
	}
	if server != nil {
		server.Stop()
	}
	_, _ = os.RemoveAll(plainDir), os.RemoveAll(raceDir)
	return code
}

// MySQL starts a MySQL for this test alone. args are further server arguments.
func MySQL(t testing.TB, args ...string) *servers.MySQL {
	t.Helper()
	server, err := servers.StartMySQL(args...)
	Must(t, err)
	t.Cleanup(server.Stop)
	return server
}

// Server is a private database server of either kind.
type Server interface {
	Signal(os.Signal) error
	Kill()
	ShutDown() error
	Restart() error
}

// RestartCleanly shuts a server down and starts it again. Its own Restart is a crash.
func RestartCleanly(t testing.TB, server Server) {
	t.Helper()
	Must(t, server.ShutDown())
	Must(t, server.Restart())
}

// DB is one test's own database.
type DB struct {
	*sqlx.DB
	DSN      string
	Name     string
	Postgres bool

	t testing.TB
}

// Database gives the test an empty database on the shared MySQL. A test that disturbs the server itself
// needs DatabaseOn.
func Database(t testing.TB) *DB {
	t.Helper()
	if sharedMySQL == nil {
		t.Fatal("testenv.Database needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
	server, err := sharedMySQL()
	Must(t, err)
	return DatabaseOn(t, server)
}

// DatabaseOn gives the test an empty database on some server. The database goes with the server: a DROP
// would wait for any lock that a failed test still holds.
func DatabaseOn(t testing.TB, on Server) *DB {
	t.Helper()
	server, isMySQL := on.(*servers.MySQL)
	if !isMySQL {
		return PostgresDatabaseOn(t, on.(*servers.Postgres))
	}
	name := fmt.Sprint("test", databases.Add(1))
	admin := sqlx.MustOpen("mysql", server.DSN(""))
	defer admin.Close()
	_, err := admin.Exec("CREATE DATABASE " + name)
	Must(t, err)
	db := sqlx.MustOpen("mysql", server.DSN(name))
	t.Cleanup(func() { db.Close() })
	return &DB{DB: db, DSN: server.DSN(name), Name: name, t: t}
}

// Do runs a statement and fails the test if it fails.
func (db *DB) Do(query string, args ...any) {
	db.t.Helper()
	if args != nil {
		query = db.Rebind(query)
	}
	if _, err := db.Exec(query, args...); err != nil {
		db.t.Fatalf("%.200s: %v", query, err)
	}
}

// Session runs statements on one connection, which nothing uses afterwards.
func (db *DB) Session(statements ...string) {
	db.t.Helper()
	conn, err := db.Conn(db.t.Context())
	Must(db.t, err)
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }() // which closes it for good
	for _, statement := range statements {
		if _, err := conn.ExecContext(db.t.Context(), statement); err != nil {
			db.t.Fatalf("%.200s: %v", statement, err)
		}
	}
}
