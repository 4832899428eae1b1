package mysql_test

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// refuses expects an id to get no value, for a reason that has the words.
func (f *fixture) refuses(tb *table, id, words string) {
	f.t.Helper()
	rows, err := tb.Load(f.t.Context(), f.ticket, []string{id})
	if err == nil && rows[0].Outcome != source.Found && rows[0].Outcome != source.Absent {
		err = rows[0].Problem
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		f.t.Errorf("%s: got %.60v and %v, want a refusal with %q", tb.ks.Query, rows, err, words)
	}
}

func TestAGroupConcatIsWholeWhateverTheServersLimit(t *testing.T) {
	t.Parallel()
	word := strings.Repeat("x", 600_000)
	f := setUp(t, "CREATE TABLE t (id INT, word MEDIUMTEXT)", fmt.Sprintf("INSERT INTO t VALUES (1, '%s'), (1, '%[1]s')", word))
	f.connect(f.DSN + "?group_concat_max_len=1024")
	f.expect(f.table("SELECT id, GROUP_CONCAT(word) FROM t GROUP BY id", asValue), found("1", word+","+word))
	f.expect(f.table("SELECT id, JSON_LENGTH(JSON_ARRAYAGG(word)) AS n FROM t GROUP BY id", asValue), found("1", "2"))
}

func TestAValueThatTheServerCutIsNotCached(t *testing.T) {
	t.Parallel()
	// Each query is within the server's limits for id 1, and past them for id 2.
	const huge = "REPEAT('x', IF(id = 1, 1, 2000000000))"
	everywhere := map[string]string{
		"SELECT id, " + huge + " AS v FROM t":                                                                   "max_allowed_packet",
		"SELECT id, COALESCE(" + huge + ", '') AS v FROM t":                                                     "max_allowed_packet",
		"SELECT id, (SELECT LENGTH(GROUP_CONCAT(REPEAT('x', 1500000 * t.id + 0 * u.id))) FROM t u) AS v FROM t": "group_concat_max_len",
		"SELECT id, UNCOMPRESS(IF(id = 1, COMPRESS('x'), x'ffffff0f0000')) AS v FROM t":                         "UNCOMPRESS",
		"SELECT * FROM hidden": "max_allowed_packet",
		"SELECT id, (SELECT COUNT(1 / (2 - t.id + 0 * n)) FROM many) AS v FROM t": "max_error_count",
	}
	onMariaDB := map[string]string{
		"SELECT id, REPEAT('a', IF(id = 1, 1, 50)) REGEXP '(a*)*[bc]' AS v FROM t":                         "regular expression",
		"SELECT id, JSON_EXTRACT(CONCAT(REPEAT('[', 20 * id), REPEAT(']', 20 * id)), '$') AS v FROM t":     "nested",
		"SELECT id, (SELECT w FROM JSON_TABLE(id * 9, '$' COLUMNS (w VARCHAR(1) PATH '$')) j) AS v FROM t": "widen",
	}
	// A result's last packet cannot be seen through TLS, which only Oracle's servers have by default, or compression.
	for _, parameters := range []string{"", "?tls=preferred&compress=true&maxAllowedPacket=100"} {
		f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)",
			"CREATE VIEW hidden AS SELECT id, "+huge+" AS v FROM t",
			"CREATE TABLE many (n INT)", "INSERT INTO many VALUES (1)"+strings.Repeat(", (1)", 1100))
		f.connect(f.DSN + parameters)
		queries := maps.Clone(everywhere)
		if f.isMariaDB() {
			maps.Copy(queries, onMariaDB)
		}
		for query, words := range queries {
			tb := f.table(query)
			f.refuses(tb, "2", words)
			if rows, err := tb.Load(t.Context(), f.ticket, []string{"1"}); err != nil || rows[0].Outcome != source.Found {
				t.Errorf("%s: the other id got %.60v and %v", query, rows, err)
			}
		}
		f.refuses(f.table("WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 2000) SELECT COUNT(*) AS n FROM r", singleKey), "", "")
		if f.backedOff.Load() {
			t.Error("a cut value passed for a failure of the server")
		}
	}
}

func TestACutValueCostsOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)")
	tb := f.table("SELECT id, REPEAT('x', IF(id = 2, 2000000000, 1)) AS v FROM t", asValue)
	want := []source.Row{found("1", "x"), {ID: "2", Outcome: source.Failed, Problem: problem.Problem{Cause: "max_allowed_packet"}}, found("3", "x")}
	sameRows(t, must(tb.Page(t.Context(), f.ticket, source.Cursor{}, 9))(t).Rows, want)
	f.expect(tb, want...)
}

func TestAPageThatEndsEarlyHasNoCutValue(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3), (4), (5), (6)")
	tb := f.table("SELECT id, REPEAT('x', IF(id = 1, 2000000000, 3000000)) AS v FROM t")
	page, err := tb.Page(t.Context(), f.ticket, source.Cursor{}, 9)
	if err == nil && page.Rows[0].Outcome == source.Found {
		t.Errorf("got %.60v", page.Rows[0])
	}
}

func TestWarningsAreAskedForOnlyWhenThereAreSome(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id VARCHAR(3) PRIMARY KEY, n INT)", "INSERT INTO t VALUES ('a', 1), ('b', 0)")
	selects := func() int {
		status := must(f.server.Variables(t.Context(), f.ticket, "SHOW SESSION STATUS LIKE 'Com_select'"))(t)
		return must(strconv.Atoi(status["com_select"]))(t)
	}
	asked := func() string {
		var status []struct {
			Value string `db:"Value"`
		}
		must(0, f.server.Select(t.Context(), f.ticket, &status, "SHOW SESSION STATUS LIKE 'Com_show_warnings'"))(t)
		return status[0].Value
	}
	tb := f.table("SELECT id, 1 DIV n AS v FROM t")
	f.expect(tb, found("a", `{"id":"a","v":1}`))
	if n := asked(); n != "0" {
		t.Errorf("asked %s times after a query with no warning", n)
	}
	before := selects()
	must(tb.Load(t.Context(), f.ticket, []string{"a"}))(t)
	if n := selects() - before; n != 1 {
		t.Errorf("a load with no warning cost %d queries", n)
	}
	f.expect(tb, found("b", `{"id":"b","v":null}`), absent("too long"))
	if n := asked(); n != "1" {
		t.Errorf("asked %s times after a division by zero", n)
	}
}

func TestATransactionLeftOpenByInitConnectHidesNoChange(t *testing.T) {
	t.Parallel()
	server := must(servers.StartMySQL("--init-connect=START TRANSACTION"))(t)
	t.Cleanup(server.Stop)
	f := &fixture{DB: testenv.DatabaseOn(t, server), t: t}
	for _, statement := range []string{"CREATE TABLE t (id INT, v INT)", "INSERT INTO t VALUES (1, 1)", "CREATE USER reader", "GRANT SELECT ON t TO reader"} {
		f.Do(statement)
	}
	f.connect(strings.Replace(f.DSN, "root", "reader", 1)) // init_connect passes over root
	tb := f.table("SELECT * FROM t", asValue)
	f.expect(tb, found("1", "1"))
	f.Do("UPDATE t SET v = 2")
	f.expect(tb, found("1", "2"))
}
