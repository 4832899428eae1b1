package binlog

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// refreshed is a fixture whose keyspace has a query, and some more settings.
func refreshed(t *testing.T, columns, query, settings string) *fixture {
	hcl := fmt.Sprintf("keyspace \"item\" {\nkey = \"item:<id>\"\nttl = \"1h\"\nquery = %q\n%s\nfollow {}\n}", query, settings)
	return newFixture(t, testenv.With(t, testenv.Database(t), redisconn.Standalone, hcl), "id INT PRIMARY KEY, "+columns)
}

// loaded returns what the query gives for item 1.
func (f *fixture) loaded() (value string) {
	f.t.Helper()
	testenv.Must(f.t, f.MySQL.Budget().Do(f.t.Context(), budget.Refresh, func(t *budget.Ticket) error {
		rows, err := f.MySQL.Table(f.Keyspace).Load(f.t.Context(), t, []string{"1"})
		if err == nil {
			value = rows[0].Value
		}
		return err
	}))
	return value
}

// updatesOf runs a transaction, and returns the updates that the log gives for it.
func (f *fixture) updatesOf(statements ...string) source.Updates {
	f.t.Helper()
	_, err := f.read()
	testenv.Must(f.t, err)
	tx, err := f.DB.BeginTx(f.t.Context(), nil)
	testenv.Must(f.t, err)
	for _, statement := range statements {
		_, err := tx.ExecContext(f.t.Context(), statement)
		testenv.Must(f.t, err)
	}
	testenv.Must(f.t, tx.Commit())
	changes, err := f.read()
	if testenv.Must(f.t, err); len(changes) == 0 {
		f.t.Fatalf("%q changed nothing", statements)
	}
	all := source.Updates{}
	for _, c := range changes {
		maps.Copy(all, c.Updates)
	}
	return all
}

// wantUpdate compares item 1's update with what the query gives before and after a transaction.
func (f *fixture) wantUpdate(statements ...string) {
	f.t.Helper()
	before := f.loaded()
	got := f.updatesOf(statements...)["1"]
	if want := (source.Update{Before: before, After: f.loaded()}); got != want {
		f.t.Errorf("%q gave\n%q, want\n%q", statements, got, want)
	}
}

func (f *fixture) wantNoUpdate(statements ...string) {
	f.t.Helper()
	f.loaded()
	if got, has := f.updatesOf(statements...)["1"]; has {
		f.t.Errorf("%q gave %q", statements, got)
	}
}

func TestAnUpdateHasTheValuesThatTheQueryGives(t *testing.T) {
	t.Parallel()
	kinds := [][]string{ // a type, and its values
		{"TINYINT", "-128", "127"}, {"MEDIUMINT UNSIGNED", "16777215", "0"}, {"BIGINT UNSIGNED", "18446744073709551615", "1"},
		{"BIGINT", "-9223372036854775808", "5"}, {"DECIMAL(30, 12)", "-0.000000000100", "123456789012345678.5"}, {"DECIMAL(5)", "0", "-10000"},
		{"DOUBLE", "0.1e0 + 0.2e0", "-1.5e300"}, {"BIT(1)", "1", "0"}, {"BIT(64)", "18446744073709551615", "53"},
		{"VARCHAR(300) CHARSET utf8mb4", `'<é "😀" \\\\ \\n '`, "''"}, {"TEXT CHARSET utf8mb4", "REPEAT('ü', 300)", "' '"},
		{"VARBINARY(9)", "x'00ff00'", "''"}, {"BINARY(4)", "x'01'", "x'00000002'"}, {"BLOB", "x'c3'", "'a'"},
		{"DATE", "'1000-01-01'", "'2030-12-31'"}, {"DATETIME", "'1969-12-31 23:59:59'", "'9999-12-31 23:59:59'"},
		{"DATETIME(3)", "'2030-01-01 00:00:00.120'", "'2030-01-01'"}, {"TIMESTAMP(6) NULL", "'2030-06-01 01:02:03.000004'", "'1971-01-01'"},
		{"ENUM('a', 'it''s', 'b,c') CHARSET utf8mb4", "'it''s'", "'b,c'"},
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
		{"select i.c_17 AS changed, `c_4` price, id, c_7, c_9 from item i", "format {\nmember_names = \"camel_case\"\ntime_zone = \"Asia/Shanghai\"\n}"},
		{"SELECT id, c_0, c_4, c_9, c_16 FROM item", "shape = \"hash\"\ncounters = []"},
		{"SELECT id, c_4 FROM item", "shape = \"value\"\ncounters = []"},
	} {
		f := refreshed(t, strings.Join(columns, ", "), c.query, c.settings)
		f.DB.Do("INSERT INTO item SET id = 1, " + strings.Join(sets[1], ", "))
		f.wantUpdate("UPDATE item SET " + strings.Join(sets[0], ", "))
		f.wantUpdate("UPDATE item SET " + strings.Join(sets[1], ", "))
		if c.query == "SELECT * FROM item" {
			f.wantUpdate("UPDATE item SET " + strings.Join(sets[2], ", "))
		}
	}
}

func TestAnUpdateIsOfAWholeSmallTransaction(t *testing.T) {
	t.Parallel()
	f := refreshed(t, "n INT, code CHAR(3), note TEXT", "SELECT id, n, code FROM item", "")
	f.DB.Do("INSERT INTO item VALUES (1, 0, 'a', ''), (2, 0, 'b', '')")
	const add = "UPDATE item SET n = n + 1"
	f.wantUpdate(add, add, "DELETE FROM item WHERE id = 2", add)
	f.wantNoUpdate(add, "DELETE FROM item", "INSERT INTO item VALUES (1, 50, 'a', '')")
	f.wantNoUpdate(add, "UPDATE item SET id = 3", "UPDATE item SET id = 1, n = 70")
	f.wantNoUpdate(add, "SAVEPOINT s")
	f.wantNoUpdate(add, "UPDATE item SET code = 'z'")
	f.wantNoUpdate(add, "UPDATE item SET n = 0, note = REPEAT('x', 65535)")
	f.wantNoUpdate(add)
	f.DB.Do("UPDATE item SET note = ''")
	f.wantUpdate(add)
}

func TestOnlyPlainColumnsOfOneTableGiveUpdates(t *testing.T) {
	t.Parallel()
	for _, query := range []string{
		"SELECT id, n FROM item WHERE n < 100", "SELECT id, n + 0 AS n FROM item", "SELECT DISTINCT id, n FROM item", "SELECT id, n, 1 one FROM item",
		`SELECT id, n, "name" FROM item`, "SELECT a.id, b.n FROM item a JOIN item b USING (id)", "SELECT id, n FROM item LIMIT 5",
		"SELECT id, n, ratio FROM item", "SELECT id, n, twice FROM item", "SELECT id, n, latin FROM item",
	} {
		f := refreshed(t, "n INT, name TEXT, ratio FLOAT, twice INT AS (2 * n), latin TEXT CHARSET latin1", query, "")
		f.DB.Do("INSERT INTO item (id, n, name, ratio, latin) VALUES (1, 0, 'name', 1.2345678, 'é')")
		f.wantNoUpdate("UPDATE item SET n = 1")
	}
}
