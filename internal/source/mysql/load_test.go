package mysql_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestIntegerIDsAreNeverCoerced(t *testing.T) {
	for _, idType := range []string{"BIGINT UNSIGNED", "BIGINT(22) ZEROFILL", "DECIMAL(20,0)"} {
		f := setUp(t, "CREATE TABLE t (id "+idType+" PRIMARY KEY, v TEXT)",
			"INSERT INTO t VALUES (0, 'z'), (7, 'a'), (12, 'b'), (18446744073709551615, 'c')")
		f.expect(f.table("SELECT * FROM t", asValue),
			found("7", "a"), foreign("007"), foreign("12abc"), foreign("12:updating"), foreign("7 "), foreign("+7"), foreign("7.0"),
			foreign("abc"), foreign(""), foreign("-0"), foreign("18446744073709551616"), found("7", "a"), absent("8"), absent("-1"),
			found("18446744073709551615", "c"), absent("18446744073709551614"))
	}
}

func TestTextIDsAreNeverFolded(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id VARCHAR(50) COLLATE utf8mb4_general_ci PRIMARY KEY, v TEXT)",
		`INSERT INTO t VALUES ('alice', 'a'), ('007', 'b'), ('o''k?\\', 'c'), ('a:updating', 'd'), ('茶', 'e')`)
	tb := f.table("SELECT * FROM t", asValue)
	f.expect(tb, foreign("ALICE"), found("alice", "a"), foreign("alice "), foreign("alicé"), absent("bob"), foreign("\xff"),
		found("007", "b"), absent("7"), found(`o'k?\`, "c"), absent("') OR ('1'='1"), found("茶", "e"),
		unfit("a:updating"), unfit(strings.Repeat("x", keyspace.MaxKeyBytes)))
	f.expect(tb, foreign("ALICE"))
}

func TestAnIDOutsideTheCharsetDoesNotPoisonItsBatch(t *testing.T) {
	for charset, outsider := range map[string]string{"latin1": "茶", "utf8mb3": "😀"} {
		f := setUp(t, "CREATE TABLE t (id VARCHAR(9) CHARACTER SET "+charset+" PRIMARY KEY, v TEXT)", "INSERT INTO t VALUES ('é', 'a'), ('b', 'b'), ('?', 'c')")
		tb := f.table("SELECT * FROM t", asValue)
		f.expect(tb, found("é", "a"), foreign(outsider), found("b", "b"), absent("ñx"), foreign("x"+outsider), absent("c"))
		f.expect(tb, foreign(outsider))
		if f.backedOff.Load() {
			t.Error("a bad id slowed every keyspace")
		}
	}
}

func TestBinaryAndDateIDs(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (b VARBINARY(4), d DATE, v TEXT)", "INSERT INTO t VALUES (x'ff0027', '2030-01-02', 'a')")
	f.expect(f.table("SELECT b AS id, v FROM t", asValue), found("\xff\x00'", "a"), absent("\xfe"))
	f.expect(f.table("SELECT d AS id, v FROM t", asValue), found("2030-01-02", "a"), foreign("2030-1-2"), foreign("20300102"), absent("2030-01-03"))
}

func TestValuesThatWouldBeMisreadAreUnfit(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, v LONGTEXT)",
		`INSERT INTO t VALUES (1, 'text'), (2, 'NULL_OBJECT'), (3, '{"expire_time":1,"value":"x"}'), (4, NULL), (5, '[]'), (6, '1'), (6, '2'), (NULL, 'x')`,
		fmt.Sprintf("INSERT INTO t VALUES (7, REPEAT('1', %d)), (8, REPEAT('1', %[1]d + 1))", codec.MaxValueBytes))
	f.expect(f.table("SELECT * FROM t", asValue), found("1", "text"), unfit("2"), unfit("3"), absent("4"), unfit("6"),
		found("7", strings.Repeat("1", codec.MaxValueBytes)), unfit("8"))
	f.expect(f.table("SELECT v, id FROM t", asValue, func(ks *keyspace.Keyspace) { ks.Format.Text = false }), unfit("1"), found("5", "[]"))
	f.expect(f.table("SELECT * FROM t"), found("4", `{"id":4,"v":null}`), unfit("6"), unfit("7"))
	f.expect(f.table("SELECT * FROM t", asRows), found("6", `[{"id":6,"v":"1"},{"id":6,"v":"2"}]`), unfit("7"), absent("9"))
}

func TestArraysHaveOneOrder(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, a INT, b INT)", "INSERT INTO t VALUES (1, 10, 2), (1, 9, 1), (1, 10, 1)")
	f.expect(f.table("SELECT * FROM t", asRows), found("1", `[{"id":1,"a":9,"b":1},{"id":1,"a":10,"b":1},{"id":1,"a":10,"b":2}]`))
	f.expect(f.table("SELECT * FROM t", asRows, orderBy("a DESC -- why?")), found("1", `[{"id":1,"a":10,"b":1},{"id":1,"a":10,"b":2},{"id":1,"a":9,"b":1}]`))
}

func TestArraysHaveOneOrderWhereTheCollationSeesATie(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (n INT PRIMARY KEY, id INT, v CHAR(1))", "INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'A')")
	tb := f.table("SELECT id, v FROM t", asRows)
	before := must(tb.Load(t.Context(), f.ticket, []string{"1"}))(t)
	f.Do("UPDATE t SET n = 3 WHERE n = 1")
	f.expect(tb, before...)
}

func TestASingleKeyKeepsItsQuerysOrderAndLimit(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (3), (2)")
	tb := f.table("SELECT n FROM t ORDER BY n DESC", singleKey, asRows)
	all := found("", `[{"n":3},{"n":2},{"n":1}]`)
	f.expect(tb, all)
	sameRows(t, f.pages(tb, 10), []source.Row{all})
	f.expect(f.table("SELECT n FROM t ORDER BY n DESC LIMIT 2", singleKey, asRows, orderBy("n")), found("", `[{"n":2},{"n":3}]`))
	f.expect(f.table("SELECT COUNT(*) FROM t", singleKey, asValue), found("", "3"))
	f.expect(f.table("SELECT n FROM t", singleKey), unfit(""))
}

func TestASourceWithNoRowsIsAFailure(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT)")
	if rows, err := f.table("SELECT * FROM t").Load(t.Context(), f.ticket, []string{"1"}); !errors.Is(err, source.ErrEmpty) || rows != nil {
		t.Errorf("got %v, %v", rows, err)
	}
	f.expect(f.table("SELECT * FROM t", singleKey), absent("")) // such as banners that were all withdrawn
	f.Do("INSERT INTO t VALUES (2)")
	f.expect(f.table("SELECT * FROM t"), absent("1"))
}

func TestAnyNumberOfIDsIsAskedInBoundedBatches(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (0)")
	tb := f.table("SELECT * FROM t")
	f.expect(tb)
	want := []source.Row{found("0", `{"id":0}`)}
	for i := 1; i < 66_000; i++ {
		want = append(want, absent(strconv.Itoa(i)))
	}
	f.expect(tb, want...)
	if got := f.queries.Load(); got != 1+66_000/source.MaxBatch {
		t.Errorf("%d queries", got)
	}
}

func TestQuestionMarksAndCommentsInTheQueryAreLeftAlone(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (n INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tb := f.table("/* who's there? */ SELECT n AS `the ``id?`, 'it\\'s ''?''' AS q # or?\r\nFROM t -- isn't it?",
		func(ks *keyspace.Keyspace) { ks.IDColumn = "the `id?" })
	f.expect(tb, found("1", "{\"the `id?\":1,\"q\":\"it's '?'\"}"))

	var status []struct {
		Value int `db:"Value"`
	}
	must(0, f.server.Select(t.Context(), f.ticket, &status, "SHOW SESSION STATUS LIKE 'Com_stmt_prepare'"))(t)
	if status[0].Value != 0 {
		t.Error("a query took a second round trip to prepare")
	}
}

func TestABatchUsesTheIndex(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)")
	query, args, err := f.server.BatchQuery(t.Context(), f.ticket, f.table("SELECT * FROM t").ks)
	must(0, err)(t)
	var plan []struct{ Key, Type string }
	must(0, f.server.Select(t.Context(), f.ticket, &plan, "EXPLAIN FORMAT=TRADITIONAL "+query, args...))(t)
	if len(plan) != 1 || plan[0].Key != "PRIMARY" || plan[0].Type != "range" {
		t.Errorf("plan: %+v", plan)
	}
}

func TestAnIDOfOverSixtyFourBitsNamesTheLimit(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id DECIMAL(24,0) PRIMARY KEY)", "INSERT INTO t VALUES (18446744073709551615), (18446744073709551616)")
	rows := must(f.table("SELECT id FROM t").Load(t.Context(), f.ticket, []string{"18446744073709551615", "18446744073709551616"}))(t)
	if rows[0].Outcome != source.Found || !strings.Contains(rows[1].Problem.Error(), "over 64 bits") {
		t.Errorf("got %+v", rows)
	}
}
