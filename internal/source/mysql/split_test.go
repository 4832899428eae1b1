package mysql_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	. "github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// stocked is a table t with the ids 1 to n, each with 5 in stock and 1 held.
func stocked(t *testing.T, n int) *fixture {
	t.Parallel()
	return setUp(t, "CREATE TABLE d (v INT)", "INSERT INTO d VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9)",
		"CREATE TABLE t (id INT PRIMARY KEY, stock INT UNSIGNED, held INT UNSIGNED)",
		fmt.Sprint("INSERT INTO t SELECT * FROM (SELECT 1 + a.v + 10*b.v + 100*c.v + 1000*e.v AS id, 5, 1 FROM d a, d b, d c, d e) n WHERE id <= ", n),
		"ANALYZE TABLE t")
}

func timeLimit(limit time.Duration) setting {
	return func(ks *keyspace.Keyspace) { ks.QueryTimeout = limit }
}

func failed(id, cause string) source.Row {
	return source.Row{ID: id, Outcome: source.Failed, Problem: problem.Problem{Cause: cause}}
}

// allFound is the rows 1 to n, all with one value.
func allFound(n int, value string) (rows []source.Row) {
	for i := range n {
		rows = append(rows, found(strconv.Itoa(i+1), value))
	}
	return rows
}

func idsOf(rows []source.Row) (ids []string) {
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

// queriesOf counts the queries of a function.
func (f *fixture) queriesOf(do func()) int64 {
	before := f.queries.Load()
	do()
	return f.queries.Load() - before
}

func TestARowThatFailsCostsOnlyItsOwnID(t *testing.T) {
	for name, query := range map[string]string{
		"selected": "SELECT id, stock - held AS free FROM t",
		"filtered": "SELECT id, 4 AS free FROM t WHERE stock - held > 0",
		"grouped":  "SELECT id, MAX(stock - held) AS free FROM t GROUP BY id",
	} {
		t.Run(name, func(t *testing.T) {
			f := stocked(t, 2000)
			f.Do("UPDATE t SET held = 6 WHERE id = 1234")
			want := allFound(2000, "4")
			want[1233] = failed("1234", "MySQL error 1690: a number is out of range")

			tb := f.table(query, asValue, timeLimit(time.Minute))
			if n := f.queriesOf(func() { f.expect(tb, want...) }); n > 35 {
				t.Errorf("finding the id took %d queries", n)
			}
			if n := f.queriesOf(func() { f.expect(tb, want[1000:1500]...) }); n != 3 {
				t.Errorf("a batch with an id that is known to fail took %d queries", n)
			}
			f.expect(f.table(query, asValue), want[1233])
			sameRows(t, f.pages(f.table(query, asValue), 1000), want)
			sameIDs(t, must(tb.Newest(t.Context(), f.ticket, past("1231"), 2000))(t)[765:], "1235", "1234", "1233", "1232")

			f.ticket.Release()
			met := map[string]bool{}
			must(0, tb.EachID(t.Context(), func(id []byte) { met[string(id)] = true }))(t)
			if n := must(tb.Count(t.Context()))(t); n != 2000 || len(met) != 2000 || !met["1234"] {
				t.Errorf("counted %d ids and met %d", n, len(met))
			}
			if f.backedOff.Load() {
				t.Error("one row slowed every keyspace")
			}
		})
	}
}

func TestAWalkGetsPastFailingRowsAtAnyID(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT UNSIGNED)",
		"INSERT INTO t VALUES (-9223372036854775808, 1), (-70, 0), (0, 1), (5, 0), (6, 0), (1700000000000000001, 0), (1700000000000000002, 1)")
	sameRows(t, f.pages(f.table("SELECT id, MAX(n - 1) AS v FROM t GROUP BY id", asValue), 2), []source.Row{
		found("-9223372036854775808", "0"), failed("-70", "1690"), found("0", "0"), failed("5", "1690"), failed("6", "1690"),
		failed("1700000000000000001", "1690"), found("1700000000000000002", "0"),
	})
}

func TestTextIDsAreListedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id CHAR(1) PRIMARY KEY, n INT UNSIGNED)", "INSERT INTO t VALUES ('a', 1), ('b', 0), ('c', 1)")
	want := []source.Row{found("a", "0"), failed("b", "1690"), found("c", "0")}
	sameRows(t, f.pages(f.table("SELECT id, n - 1 AS v FROM t", asValue), 2), want)
	tb := f.table("SELECT id, 0 AS v FROM t WHERE n - 1 = 0", asValue)
	f.expect(tb, want...)
	f.ticket.Release()
	if err := tb.EachID(t.Context(), func([]byte) {}); !HasNumber(err, 1690) {
		t.Errorf("a walk that cannot name the id ended in %v", err)
	}
}

func TestARunOfFailingRowsHidesNoOther(t *testing.T) {
	f := stocked(t, 100)
	f.Do("UPDATE t SET held = 6 WHERE id <= 20")
	want := allFound(100, "4")
	for i := range 20 {
		want[i] = failed(want[i].ID, "1690")
	}
	tb := f.table("SELECT id, stock - held AS free FROM t", asValue)
	f.expect(tb, want...)
	f.expect(tb, want[:20]...)
	f.Do("UPDATE t SET held = 1")
	f.expect(tb, allFound(100, "4")...)
	if n := f.queriesOf(func() { f.expect(tb, allFound(100, "4")...) }); n != 1 {
		t.Errorf("rows that were corrected still take %d queries", n)
	}
}

func TestAFaultOfEveryRowIsAnErrorAfterAFewQueries(t *testing.T) {
	f := stocked(t, 500)
	for _, query := range []string{"SELECT id, held - stock AS free FROM t", "SELECT id, SUM(held - stock) AS free FROM t GROUP BY id", "SELECT id FROM gone"} {
		most := int64(12)
		if strings.Contains(query, "GROUP") {
			most = 60 // its ids cannot be listed either
		}
		tb := f.table(query)
		n := f.queriesOf(func() {
			if rows, err := tb.Load(t.Context(), f.ticket, idsOf(allFound(500, ""))); err == nil {
				t.Errorf("%s: got %d rows", query, len(rows))
			}
		})
		if n > most {
			t.Errorf("%s: %d queries", query, n)
		}
	}
}

func TestNoErrorQuotesAValue(t *testing.T) {
	f := stocked(t, 3)
	f.Do(`CREATE FUNCTION judge(n INT) RETURNS INT DETERMINISTIC NO SQL BEGIN
		IF n = 2 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 's3cret'; END IF; RETURN 4; END`)
	rows := must(f.table("SELECT id, judge(id) AS v FROM t", asValue).Load(t.Context(), f.ticket, []string{"1", "2"}))(t)
	sameRows(t, rows, []source.Row{found("1", "4"), failed("2", "1644")})
	_, err := f.table("SELECT id, judge(held + 1) AS v FROM t").Load(t.Context(), f.ticket, []string{"1", "2"})
	if err == nil || strings.Contains(fmt.Sprint(rows, err), "s3cret") {
		t.Errorf("got %v and %v", rows, err)
	}
}

func TestSlowRowsComeInSmallerBatches(t *testing.T) {
	f := stocked(t, 8)
	// The limit must strike in the middle of a SLEEP. At the edge of one, MariaDB can take 2 s more to stop the query.
	// A busy machine moves the edges, so a statement that has run for a second sleeps through its limit in one go.
	const query = "SELECT id, SLEEP(IF(SYSDATE(6) < NOW(6) + INTERVAL 1 SECOND, 0.3, 4) + 0 * id) AS v FROM t"
	tb := f.table(query, asValue, timeLimit(2*time.Second))
	f.expect(tb, allFound(8, "0")...)
	if size := tb.BatchSize(); size > 3 { // half the limit
		t.Errorf("a batch has %d ids", size)
	}
	p := must(f.table(query, asValue, timeLimit(2*time.Second)).Page(t.Context(), f.ticket, source.Cursor{}, 1000))(t)
	sameRows(t, p.Rows, allFound(max(len(p.Rows), 1), "0"))
	if f.backedOff.Load() {
		t.Error("one query slowed every keyspace")
	}
}

func TestAKeyThatNeedsSixSeconds(t *testing.T) {
	const query = "SELECT id, SLEEP(IF(id = 2, 6.1, 0)) AS v FROM t"
	t.Parallel()
	t.Run("is loaded within its query_timeout", func(t *testing.T) {
		f := stocked(t, 3)
		f.expect(f.table(query, asValue, timeLimit(time.Minute)), allFound(3, "0")...)
	})
	t.Run("fails alone past it", func(t *testing.T) {
		f := stocked(t, 3)
		f.expect(f.table(query, asValue, timeLimit(time.Second)), found("1", "0"), failed("2", "query_timeout"), found("3", "0"))
		if f.backedOff.Load() {
			t.Error("one key slowed every keyspace")
		}
	})
}

func TestEachKeyspaceHasItsOwnTimeLimitOnOneConnection(t *testing.T) {
	f := stocked(t, 1)
	const query = "SELECT /*M! ROUND(1000 * @@max_statement_time) */ /*!50708 @@max_execution_time */ AS v"
	for _, limit := range []time.Duration{7 * time.Second, 5 * time.Second, 1500 * time.Millisecond} {
		f.expect(f.table(query, singleKey, asValue, timeLimit(limit)), found("", fmt.Sprint(limit.Milliseconds())))
	}
}

func TestALockedTableIsNoFaultOfARow(t *testing.T) {
	f := stocked(t, 500)
	tb := f.table("SELECT id FROM t", timeLimit(time.Second))
	must(tb.Describe(t.Context(), f.ticket))(t)
	f.Do("LOCK TABLES t WRITE")
	defer f.Do("UNLOCK TABLES")
	n := f.queriesOf(func() {
		if _, err := tb.Load(t.Context(), f.ticket, idsOf(allFound(500, ""))); !errors.Is(err, sqldb.ErrBlocked) {
			t.Errorf("got %v", err)
		}
	})
	if n != 2 {
		t.Errorf("%d queries", n)
	}
}

func TestALoadOfLargeValuesIsBoundedInBytes(t *testing.T) {
	f := stocked(t, 1000)
	ids := idsOf(allFound(1000, ""))
	for _, shape := range []setting{asValue, asRows} {
		tb := f.table("SELECT id, REPEAT('x', 200000 * stock) AS v FROM t", shape, timeLimit(time.Minute))
		if tb.ks.Shape == keyspace.Rows { // the server would sort 500 MB
			ids = ids[:30]
		}
		rest := ids
		for range 3 {
			rows := must(tb.Load(t.Context(), f.ticket, rest))(t)
			if len(rows) == 0 || len(rows) > 8 || !slices.Equal(idsOf(rows), rest[:len(rows)]) || len(rows[0].Value) < 1e6 {
				t.Fatalf("got %d rows of 1 MB", len(rows))
			}
			rest = rest[len(rows):]
		}
		if size := tb.BatchSize(); size > 4 {
			t.Errorf("a batch has %d ids", size)
		}
	}
}

func TestAPageThatHasGrownIsRereadInPart(t *testing.T) {
	f := stocked(t, 100)
	tb := f.table("SELECT id, REPEAT('x', stock) AS v FROM t", asValue)
	p := must(tb.Page(t.Context(), f.ticket, source.Cursor{}, 100))(t)
	f.Do("UPDATE t SET stock = 1000000")
	rows := must(tb.Reread(t.Context(), f.ticket, p))(t)
	sameRows(t, rows, allFound(min(max(len(rows), 1), 8), strings.Repeat("x", 1e6)))
}

func TestALargeJSONCellIsSorted(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT, doc JSON, KEY (id))", "INSERT INTO t VALUES (1, JSON_QUOTE(REPEAT('x', 400000))), (1, '1'), (2, '2')")
	tb := f.table("SELECT * FROM t", asRows)
	for _, row := range slices.Concat(must(tb.Load(t.Context(), f.ticket, []string{"1", "2"}))(t), f.pages(tb, 10)) {
		if row.Outcome != source.Found {
			t.Errorf("id %s: %s", row.ID, row.Problem.Cause)
		}
	}
}

func TestAKeyInAnotherCaseHasItsCause(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY)", "INSERT INTO t VALUES ('spring10')")
	f.expect(f.table("SELECT id FROM t"), source.Row{ID: "SPRING10", Outcome: source.Foreign, Problem: problem.Problem{Cause: "differs from the key's in case"}})
}
