package binlog

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// values is a Values whose answer a test sets.
type values struct {
	madeByQuery bool
	resyncs     int
}

func (v *values) MadeByQuery(*keyspace.Keyspace) bool { return v.madeByQuery }

func (v *values) Resync(context.Context, *keyspace.Keyspace, string) error {
	v.resyncs++
	return nil
}

// watching has the row 1 in its tables, and a query that makes the values.
func watching(t *testing.T, hcl string, statements ...string) (*fixture, *values) {
	f := newFixture(t, testenv.New(t, hcl), `id INT PRIMARY KEY, name VARCHAR(9) DEFAULT '', price INT DEFAULT 0, hidden INT DEFAULT 0,
		kind INT DEFAULT 1, views INT DEFAULT 0, twice INT AS (price * 2) VIRTUAL, label VARCHAR(20) AS (CONCAT('it''s ', twice)) VIRTUAL`)
	f.DB.Session(append([]string{
		"CREATE TABLE extra (id INT PRIMARY KEY, name VARCHAR(9) DEFAULT '', views INT DEFAULT 0)",
		"INSERT INTO item (id) VALUES (1)", "INSERT INTO extra (id) VALUES (1)",
	}, statements...)...)
	v := &values{madeByQuery: true}
	f.log.Asking(v)
	f.inspect()
	return f, v
}

// counted changes each of item's plain columns in turn, and returns those whose changes count.
func (f *fixture) counted() string {
	f.t.Helper()
	var counted []string
	for _, column := range []string{"name", "price", "hidden", "kind", "views"} {
		f.DB.Do(fmt.Sprintf("UPDATE item SET %s = LENGTH(%[1]s) + %[1]s + 1", column) + " WHERE id = 1")
		changes, err := f.read()
		testenv.Must(f.t, err)
		if len(changes) > 0 {
			counted = append(counted, column)
		}
	}
	return strings.Join(counted, " ")
}

const everyColumn = "name price hidden kind views"

func TestAnUpdateCountsOnlyIfItChangesAColumnThatTheQueryReads(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT id, name FROM item":                                                  "name",
		"SELECT * FROM item":                                                         everyColumn,
		"SELECT i.* FROM item i JOIN extra USING (id)":                               everyColumn,
		"SELECT id, NAME AS views FROM item WHERE `Hidden` = 0 ORDER BY price":       "name price hidden",
		"SELECT i.id, e.views FROM item i JOIN extra e ON e.id = i.id AND i.kind":    "kind",
		"SELECT id, COUNT(*) AS n FROM item GROUP BY id, kind HAVING MAX(price)":     "price kind",
		"SELECT id, label FROM item":                                                 "price",
		"SELECT * FROM shown":                                                        "name hidden",
		"SELECT id FROM item NATURAL JOIN extra":                                     everyColumn,
		"SELECT id, popular(id) AS p FROM item":                                      everyColumn,
		"SELECT id FROM item WHERE (SELECT kind FROM item WHERE id = 1) GROUP BY id": "kind",
	} {
		f, _ := watching(t, queried(query, ""), "UPDATE item SET name = '1'",
			"CREATE VIEW visible AS SELECT id, name AS title FROM item WHERE hidden = 0", "CREATE VIEW shown AS SELECT * FROM visible",
			"CREATE FUNCTION popular(n INT) RETURNS INT READS SQL DATA RETURN (SELECT views FROM item WHERE id = n)")
		if got := f.counted(); got != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}

func TestWatchNamesTheColumnsThatNoQueryTells(t *testing.T) {
	watch := func(list string) string { return `table "item" { watch = [` + list + `] }` }
	for _, c := range []struct{ hcl, want string }{
		{items, everyColumn},
		{queried("SELECT id FROM item", ""), everyColumn},
		{strings.Replace(items, `table "item" {}`, watch(`"Name", "twice"`), 1), "name price"},
		{strings.Replace(items, `table "item" {}`, watch(`"name", "prise"`), 1), everyColumn},
		{queried("SELECT id FROM item WHERE hidden = 0", watch(`"name"`)), "name hidden"},
	} {
		f, v := watching(t, c.hcl, "UPDATE item SET name = '1'")
		v.madeByQuery = false
		if got := f.counted(); got != c.want || v.resyncs > 0 {
			t.Errorf("%s\n got %s and %d resyncs\nwant %s", c.hcl, got, v.resyncs, c.want)
		}
	}
}

func TestOnlyTheRowsThatMatterAreNamed(t *testing.T) {
	f, _ := watching(t, queried("SELECT id, price FROM item", ""), "INSERT INTO item (id) VALUES (2), (3)")
	f.DB.Session("UPDATE item SET views = 5, price = IF(id = 2, NULL, price)", "UPDATE item SET id = 4 WHERE id = 3", "DELETE FROM item WHERE id = 4")
	f.want("2", "3 4", "4")
	f.DB.Session("SET binlog_row_image = MINIMAL", "UPDATE item SET views = 6", "UPDATE item SET views = 7, price = NULL WHERE id = 1")
	f.want("1")
}

func TestTheLeastChangeOfAnyTypeCounts(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	testenv.Must(t, err)
	defer func(local *time.Location) { time.Local = local }(time.Local)
	time.Local = newYork

	changes := [][3]string{
		{"TIMESTAMP NULL", "'2025-11-02 05:30:00'", "'2025-11-02 06:30:00'"}, // both 01:30 in New York
		{"TIME(6)", "'00:00:00.000001'", "'00:00:00.000002'"},
		{"TIME(2)", "'-00:00:00.01'", "'00:00:00.01'"},
		{"DATETIME(6)", "'1960-01-01 00:00:00.000001'", "'1960-01-01 00:00:00.000002'"},
		{"JSON", "'[1]'", "'[1.0]'"},
		{"DOUBLE", "0.1", "0.10000000000000002"},
		{"DECIMAL(40, 30)", "0", "0.000000000000000000000000000001"},
		{"VARCHAR(9)", "'a'", "'A '"},
		{"BLOB", "''", "NULL"},
		{"SET('a', 'b')", "'a'", "'a,b'"},
	}
	var columns, names []string
	for i, c := range changes {
		columns, names = append(columns, fmt.Sprintf("ADD c%d %s", i, c[0])), append(names, fmt.Sprint("c", i))
	}
	f, _ := watching(t, queried("SELECT id, "+strings.Join(names, ", ")+" FROM item", ""), "ALTER TABLE item "+strings.Join(columns, ", "))
	for i, c := range changes {
		t.Log(c[0])
		f.DB.Session("SET time_zone = '+00:00'", "UPDATE item SET "+names[i]+" = "+c[1], "UPDATE item SET views = views + 1", "UPDATE item SET views = 0, "+names[i]+" = "+c[2])
		f.want("1", "1")
	}
}

func TestEveryColumnCountsFromDDLUntilTheQueryIsAnalysedAgain(t *testing.T) {
	f, _ := watching(t, queried("SELECT * FROM shown", ""), "UPDATE item SET name = '1'", "CREATE VIEW shown AS SELECT id, name FROM item")
	f.DB.Session("ALTER VIEW shown AS SELECT id, views FROM item", "UPDATE item SET views = 1")
	f.want("ALTER VIEW named", "1")
	f.inspect()
	if got := f.counted(); got != "views" {
		t.Errorf("the changes of %s count", got)
	}
}

func TestTablesCanBeLeftOutOfShards(t *testing.T) {
	f := newFixture(t, testenv.New(t, strings.Replace(items, `"item" {}`, `"item*" { except = ["item_log_*"] }`, 1)), "id INT")
	f.DB.Session("CREATE TABLE item_1 LIKE item", "CREATE TABLE item_log_1 (no INT)",
		"INSERT INTO item_1 VALUES (1)", "INSERT INTO item_log_1 VALUES (2)", "TRUNCATE item_log_1")
	f.want("1")
}
