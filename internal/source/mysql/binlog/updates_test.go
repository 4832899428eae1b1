package binlog

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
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
	f.wantUpdate(add, add, "INSERT INTO item VALUES (4, 0, 'c', '')", add)
	f.DB.Do("DELETE FROM item WHERE id > 1")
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

// Either the log's value is the query's, or there is none.
func TestAnOddValueIsNeverGivenOtherwiseThanByTheQuery(t *testing.T) {
	t.Parallel()
	kinds := [][]string{ // a type, and its values
		{"DATE", "'0000-00-00'", "'2030-00-00'", "'2030-02-30'", "'0001-01-01'"},
		{"DATETIME", "'0000-00-00'", "'2030-05-00 01:02:03'", "'2030-02-30 01:02:03'", "'0001-01-01'", "'1970-01-01'", "'0000-00-00 01:02:03'"},
		{"DATETIME(2)", "'0000-00-00'", "'2030-00-01 00:00:00.5'", "'2030-04-31 00:00:00.01'", "'1969-01-01 00:00:00.07'", "'0000-00-00 00:00:00.5'"},
		{"TIMESTAMP(3) NULL", "0", "FROM_UNIXTIME(0.5)", "FROM_UNIXTIME(1)", "'2038-01-18 00:00:00.009'"},
		{"DECIMAL(4, 4)", "0", "-0.0001", "-0.00001"}, {"DECIMAL(65, 30)", "-1e34", "1e-30", "1000000000.000000001"}, {"DECIMAL(18, 9)", "0", "-0.5"},
		{"DECIMAL(6, 2) ZEROFILL", "1.5"}, {"INT(5) ZEROFILL", "7"}, {"MEDIUMINT", "-8388608"}, {"BOOL", "2"},
		{"DOUBLE", "-0e0", "-1e-320 / 1e10", "5e-324", "1.7976931348623157e308", "1e15", "1e21", "123456789012345678"},
		{"DOUBLE(8, 2)", "0.1"}, {"FLOAT", "0.1"}, {"YEAR", "0", "2030"}, {"TIME(1)", "'-00:00:00.5'"},
		{"ENUM('', ' a', 'é', '1', 'a\"b', 'c\\nd') CHARSET utf8mb4", "'x'", "1", "2", "3", "4", "5", "6"},
		{"ENUM('', ' a', 'é', '1', 'a\"b', '(', '#', '-- ') CHARSET latin1", "'x'", "1", "2", "3", "4", "5", "6", "7", "8"},
		{"ENUM('😀', 'b') CHARSET utf8mb4", "1"}, {"ENUM('a', 'é') CHARSET utf16", "2"}, {"SET('a', 'b')", "'a,b'", "''"},
		{"VARCHAR(5) CHARSET ascii", "x'e9'", "x'c3a9'", "'a '"}, {"VARCHAR(5) CHARSET utf8mb3", "'é'", "x'00'", "x'eda080'"},
		{"VARCHAR(5) CHARSET ucs2", "'a'"}, {"CHAR(5)", "'a '"}, {"BINARY(3)", "'a '", "'   '", "''"},
		{"JSON", `'{"b": 1.0,  "a": 1e2}'`}, {"POINT", "POINT(1, 2)"}, {"BIT(9)", "256", "0"},
	}
	f := refreshed(t, "v INT", "SELECT id, v FROM item", "")
	for _, kind := range kinds {
		f.DB.Do("DROP TABLE item")
		f = newFixture(t, f.Rig, "id INT PRIMARY KEY, v "+kind[0])
		for _, value := range kind[1:] {
			f.DB.Do("REPLACE INTO item VALUES (1, NULL)")
			f.loaded()
			got, has := f.updatesOf("SET sql_mode = 'ALLOW_INVALID_DATES'", "UPDATE item SET v = "+value, "SET sql_mode = DEFAULT")["1"]
			if want := f.loaded(); has && got.After != want {
				t.Errorf("%s in a %s gave %q, want %q", value, kind[0], got.After, want)
			}
		}
	}
}

func TestARowThatAForeignKeyMayHaveChangedSinceHasNoUpdate(t *testing.T) {
	t.Parallel()
	f := refreshed(t, "n INT, maker INT", "SELECT id, n, maker FROM item", "")
	f.DB.Session("CREATE TABLE maker (id INT PRIMARY KEY)", "INSERT INTO maker VALUES (7)", "INSERT INTO item VALUES (1, 0, 7)",
		"SET sql_log_bin = 0", "ALTER TABLE item ADD FOREIGN KEY (maker) REFERENCES maker (id) ON DELETE SET NULL", "SET sql_log_bin = 1")
	f.wantUpdate("UPDATE item SET n = 1", "INSERT INTO maker VALUES (8)")
	f.wantUpdate("DELETE FROM maker WHERE id = 8", "UPDATE item SET n = 2")
	f.wantNoUpdate("UPDATE item SET n = 3", "DELETE FROM maker")
}

func TestADeleteThatIsLoggedAsAnUpdateHasNoValue(t *testing.T) {
	t.Parallel()
	// Only MariaDB runs the comment, and has such tables.
	f := refreshed(t, "n INT /*M! WITH SYSTEM VERSIONING, since TIMESTAMP(6) AS ROW START, till TIMESTAMP(6) AS ROW END, "+
		"PERIOD FOR SYSTEM_TIME (since, till) */", "SELECT id, n FROM item", "")
	f.DB.Do("INSERT INTO item (id, n) VALUES (1, 0)")
	f.wantNoUpdate("DELETE FROM item")
}

func TestARowIsNotEncodedByTheColumnsThatItsTableOnceHad(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ columns, alter, value string }{
		{"v INT", "MODIFY v VARCHAR(9) CHARSET utf8mb4", "'abc'"},
		{"v VARCHAR(9) CHARSET utf8mb4", "MODIFY v INT", "5"},
		{"v BIT(8)", "MODIFY v INT", "5"},
		{"v FLOAT(5, 1)", "MODIFY v DOUBLE", "0.125"},
		{"w INT, v INT", "MODIFY v INT AFTER id", "5"},
	} {
		f := refreshed(t, c.columns, "SELECT * FROM item", "")
		f.DB.Do("INSERT INTO item (id) VALUES (1)")
		f.loaded()
		f.loaded() // which asks for a BIT's number too
		f.DB.Do("ALTER TABLE item " + c.alter)
		_, err := f.read()
		testenv.Must(t, err)
		f.state, err = f.log.Inspect(t.Context())
		testenv.Must(t, err)
		if got, has := f.updatesOf("UPDATE item SET v = " + c.value)["1"]; has && got.After != f.loaded() {
			t.Errorf("%s gave %q, want %q", c.alter, got.After, f.loaded())
		}
		f.wantUpdate("UPDATE item SET v = NULL")
	}
}

func TestALaterChangeWhoseKeysAQueryHasToFindLeavesNoUpdate(t *testing.T) {
	t.Parallel()
	var held heldChanges
	held.hold(source.Change{IDs: []string{"1"}, Updates: source.Updates{"1": {Before: "a", After: "b"}}})
	held.hold(source.Change{IDs: []string{"7"}, Via: (*catalog.Server).Finder(nil, nil, keyspace.FollowedTable{}, 0)}) // as for a maker whose new id cascades to item 1
	if left := held.updates[nil]; len(left) > 0 {
		t.Errorf("%q is left", left)
	}
}
