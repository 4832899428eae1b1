package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	. "github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// sessions lists the source's connections to the fixture's database that meet a condition.
func (f *fixture) sessions(where string) (ids []int) {
	must(0, f.Select(&ids, "SELECT id FROM information_schema.processlist WHERE db = ? AND id <> CONNECTION_ID() AND "+where, f.Name))(f.t)
	return ids
}

func TestTheServerStopsASlowQuery(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
	// Straight through the pool and with no deadline, so that only the server can end it.
	const erMariaDBLimit, erMySQLLimit = 1969, 3024
	if err := f.server.DB().Select(new([]int), "SELECT id FROM t WHERE SLEEP(10 * id) >= 0"); !HasNumber(err, erMariaDBLimit, erMySQLLimit) {
		t.Fatalf("got %v", err)
	}
	testenv.Eventually(t, "the query to end", func() bool { return len(f.sessions("command = 'Query'")) == 0 })
}

func TestSessionsAreSafeWhateverTheDSNSays(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2)")
	var version string
	must(0, f.Get(&version, "SELECT VERSION()"))(t)
	limit, seconds := "max_execution_time", "@@max_execution_time / 1000"
	if strings.Contains(version, "MariaDB") {
		limit, seconds = "max_statement_time", "@@max_statement_time"
	}
	f.connect(f.DSN + "?autocommit=0&multiStatements=true&sql_select_limit=1&charset=utf8&" + limit + "=0")

	var got []float64
	must(0, f.server.Select(t.Context(), f.ticket, &got, "SELECT "+seconds))(t)
	if got[0] != keyspace.DefaultQueryTimeout.Seconds() {
		t.Errorf("the server's limit is %v s", got)
	}
	for _, write := range []string{"DELETE FROM t", "SELECT 1; SELECT 2"} {
		if err := f.server.Select(t.Context(), f.ticket, &got, write); !HasNumber(err, 1792, ErParse) {
			t.Errorf("%s: %v", write, err)
		}
	}
	tb := f.table("SELECT id, '😀' AS v FROM t", asValue)
	f.expect(tb, found("1", "😀"), found("2", "😀"), absent("3"))
	f.Do("INSERT INTO t VALUES (3)")
	f.expect(tb, found("3", "😀"))
}

func TestUncommittedRowsAreNeverRead(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, v INT)", "INSERT INTO t VALUES (1, 1)")
	var isolation, value string
	must(0, f.QueryRow("SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')").Scan(&isolation, &value))(t)
	f.connect(f.DSN + "?" + isolation + "=%27READ-UNCOMMITTED%27")
	tx := must(f.Begin())(t)
	defer func() { _ = tx.Rollback() }()
	must(tx.Exec("UPDATE t SET v = 2"))(t)
	f.expect(f.table("SELECT * FROM t"), found("1", `{"id":1,"v":1}`))
}

func TestADeadIdleConnectionCostsNothing(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
	tb := f.table("SELECT * FROM t")
	for range 5 {
		f.expect(tb, found("1", `{"id":1}`))
		f.Do(fmt.Sprint("KILL ", f.sessions("TRUE")[0]))
		testenv.Eventually(t, "the connection to end", func() bool { return len(f.sessions("TRUE")) == 0 })
	}
}

func TestAReadIsRetriedOnceWhenItsConnectionDies(t *testing.T) {
	for kills, succeeds := range map[int]bool{1: true, 2: false} {
		f := setUp(t, "CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)", "LOCK TABLES t WRITE")
		result := make(chan error, 1)
		tb := f.table("SELECT * FROM t")
		go func() {
			_, err := tb.Load(t.Context(), f.ticket, []string{"1"})
			result <- err
		}()
		for killed := 0; kills > 0; kills-- {
			var waiting []int
			testenv.Eventually(t, "the read to wait", func() bool {
				waiting = f.sessions(fmt.Sprint("state LIKE 'Waiting for table%' AND id > ", killed))
				return len(waiting) > 0
			})
			killed = waiting[0]
			f.Do(fmt.Sprint("KILL ", killed))
			testenv.Eventually(t, "the connection to end", func() bool { return len(f.sessions(fmt.Sprint("id = ", killed))) == 0 })
		}
		f.Do("UNLOCK TABLES")
		if err := <-result; (err == nil) != succeeds {
			t.Errorf("want success %v, got %v", succeeds, err)
		}
	}
}

func TestAnUnreachableServerIsObservedAndCounted(t *testing.T) {
	var heard []error
	server := must(Open(sqldb.Options{DSN: "app:s3cret@unix(" + t.TempDir() + "/none)/db"},
		func(_ keyspace.Label, _ time.Duration, err error) { heard = append(heard, err) }))(t)
	defer server.Close()
	ticket := must(server.Budget().Acquire(t.Context(), budget.Hot))(t)
	err := server.Select(t.Context(), ticket, new([]int), "SELECT 1")
	if err == nil || strings.Contains(err.Error(), "s3cret") || len(heard) != 1 || !errors.Is(err, heard[0]) {
		t.Errorf("got %v, observed %v", err, heard)
	}

	ctx, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	if err := server.Select(ctx, ticket, new([]int), "SELECT 1"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	if len(heard) != 1 {
		t.Errorf("the caller's own deadline must not count: %v", heard)
	}
}

func TestABadDSNIsNeverQuoted(t *testing.T) {
	for _, dsn := range []string{"", "app:s3cret", "app:s3cret/db", "app:s3cret(x)/db", "mysql://app:s3cret@db:3306/shop", "app:x/s3cret%zz", "app@/db?tls=s3cret"} {
		if _, err := Open(sqldb.Options{DSN: dsn}, nil); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: %v", dsn, err)
		}
	}
}
