package mysql_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

func TestConfigErrorsNameTheCure(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, name CHAR(5), size ENUM('s'), tags SET('a'), x FLOAT, price DECIMAL(5,2))")
	integers := func(ks *keyspace.Keyspace) { ks.Keys, _ = keyspace.ParseTemplate("k:<id>", true) }
	for tb, cure := range map[*table]string{
		f.table("SELECT name FROM t"):                                                                       "set id_column",
		f.table("SELECT id, name, name FROM t"):                                                             "with AS",
		f.table("SELECT id, 1 a_b, 2 aB FROM t", styled(codec.RowStyle{CamelCase: true})):                   "with AS",
		f.table("SELECT id FROM t", asValue):                                                                "exactly one column",
		f.table("SELECT id, name, x FROM t", asValue):                                                       "exactly one column",
		f.table("SELECT size AS id FROM t"):                                                                 "CAST(",
		f.table("SELECT size AS id FROM t", func(ks *keyspace.Keyspace) { ks.Follow = &keyspace.Follow{} }): "stored generated",
		f.table("SELECT tags AS id FROM t"):                                                                 "CAST(",
		f.table("SELECT x AS id FROM t"):                                                                    "CAST(",
		f.table("SELECT price AS id FROM t"):                                                                "CAST(",
		f.table("SELECT id, 1 AS value, 2 AS expire_time FROM t"):                                           "envelope",
		f.table("SELECT name AS id FROM t", integers):                                                       "remove integer_ids",
		f.table("SELEC id FROM t"):                                                                          "correct the SQL",
		f.table("SELECT id FROM t WHERE id = ?"):                                                            "no ? placeholder",
		f.table("SELECT id FROM t", asRows, orderBy("nope")):                                                "order_by",
		f.table("SELECT * FROM t", styled(codec.RowStyle{Booleans: []string{"nope"}})):                      "booleans",
		f.table("SELECT * FROM t", styled(codec.RowStyle{Booleans: []string{"name"}})):                      "booleans",
		f.table("SELECT * FROM t", styled(codec.RowStyle{JSONColumns: []string{"nope"}})):                   "json_columns",

		f.table("SELECT * FROM t", styled(codec.RowStyle{Members: []codec.Member{{Name: "name", JSON: "1"}}})): "constant member",
	} {
		if _, err := tb.Describe(t.Context(), f.ticket); !errors.Is(err, source.ErrConfig) || !strings.Contains(err.Error(), cure) {
			t.Errorf("%s: got %v, want a config error with %q", tb.ks.Query, err, cure)
		}
		if f.backedOff.Load() {
			t.Fatalf("%s slowed every keyspace", tb.ks.Query)
		}
	}
}

func TestATableHealsAfterItIsCreatedOrAltered(t *testing.T) {
	f := setUp(t)
	tb := f.table("SELECT * FROM t", asRows)
	failsOnce := func() {
		t.Helper()
		if rows, err := tb.Load(t.Context(), f.ticket, []string{"1"}); err == nil || errors.Is(err, source.ErrConfig) {
			t.Fatalf("got %v, %v", rows, err)
		}
	}
	failsOnce()
	f.Do("CREATE TABLE t (id INT, a INT)")
	f.Do("INSERT INTO t VALUES (1, 2)")
	f.expect(tb, found("1", `[{"id":1,"a":2}]`))
	f.Do("ALTER TABLE t MODIFY a CHAR(1), ADD b INT FIRST")
	f.expect(tb, found("1", `[{"b":null,"id":1,"a":"2"}]`))
	f.Do("ALTER TABLE t DROP a, DROP b")
	failsOnce()
	f.expect(tb, found("1", `[{"id":1}]`))
	f.Do("ALTER TABLE t MODIFY id CHAR(1)")
	failsOnce()
	f.expect(tb, found("1", `[{"id":"1"}]`), absent("x"))
}

func TestACutResultIsNeverTakenForTheWhole(t *testing.T) {
	// The subquery fails at the last row, when the others have been sent.
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)",
		"CREATE TABLE u (n INT)", "INSERT INTO u VALUES (1), (2), (3), (3)")
	tb := f.table("SELECT id FROM t WHERE (SELECT n FROM u WHERE n = id) > 0")
	want := []source.Row{found("1", `{"id":1}`), found("2", `{"id":2}`), failed("3", "more than one row")}
	f.expect(tb, want...)
	sameRows(t, f.pages(tb, 10), want)
	sameRows(t, must(tb.Reread(t.Context(), f.ticket, source.Page{Rows: want, Next: past("3")}))(t), want)
	sameIDs(t, slices.Compact(slices.Sorted(slices.Values(f.allIDs(tb, 10)))), "1", "2", "3")
}
