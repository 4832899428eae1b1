package mysql_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

// rowsReadBy returns the rows that the server read for a function, those of temporary tables included.
func (f *fixture) rowsReadBy(do func()) int {
	read := func() (total int) {
		var counters []struct {
			Value int `db:"Value"`
		}
		must(0, f.server.Select(f.t.Context(), f.ticket, &counters, "SHOW SESSION STATUS LIKE 'Handler_read%'"))(f.t)
		for _, c := range counters {
			total += c.Value
		}
		return total
	}
	before := read()
	do()
	return read() - before
}

func TestRowsReadGrowWithTheKeysAskedFor(t *testing.T) {
	const keys, pageSize, rowsAKey = 1200, 20, 30
	for kind, id := range map[string][2]string{
		"dense":  {"BIGINT", "id"},
		"sparse": {"BIGINT", "IF(id < 10, -id, 1700000000000000000 * (id % 3) + id * id * 4194304)"},
		"text":   {"VARCHAR(40)", "HEX(CRC32(id))"},
	} {
		t.Run(kind, func(t *testing.T) {
			f := stocked(t, keys)
			f.Do("CREATE TABLE p (id " + id[0] + " PRIMARY KEY, n INT) SELECT " + id[1] + " AS id, id AS n FROM t")
			f.Do("CREATE TABLE tag (n INT AUTO_INCREMENT PRIMARY KEY, p " + id[0] + ", KEY (p)) SELECT id AS p FROM p, d WHERE v < 2")
			f.Do("CREATE VIEW tagged AS SELECT p AS id, COUNT(*) AS tags FROM tag GROUP BY p")
			f.Do("ANALYZE TABLE p, tag")
			var want []string
			must(0, f.Select(&want, "SELECT id FROM p ORDER BY id"))(t)

			for _, query := range []string{
				"SELECT p.id, COUNT(tag.n) AS tags FROM p LEFT JOIN tag ON tag.p = p.id GROUP BY p.id",
				"SELECT p.id, p.n, COUNT(tag.n) AS tags FROM p LEFT JOIN tag ON tag.p = p.id GROUP BY p.id, p.n",
				"SELECT p AS id, COUNT(*) AS tags FROM tag GROUP BY p ORDER BY p",
				"SELECT id, (SELECT COUNT(*) FROM tag WHERE tag.p = p.id) AS tags FROM p",
				"SELECT id, n FROM p WHERE EXISTS (SELECT 1 FROM tag WHERE tag.p = p.id)",
				"SELECT p AS id, COUNT(*) AS tags FROM tag GROUP BY p",
				"SELECT * FROM tagged",
				"SELECT DISTINCT p AS id FROM tag",
				"SELECT id, n FROM p WHERE n % 2 = 0 UNION ALL SELECT id, n FROM p WHERE n % 2 = 1",
				"SELECT id FROM p UNION SELECT p FROM tag",
			} {
				tb := f.table(query, timeLimit(time.Minute))
				within := func(what string, most int, do func()) {
					if n := f.rowsReadBy(do); n > most {
						t.Errorf("%s of %s: %d rows read, want at most %d", what, query, n, most)
					}
				}
				within("a missing id, before any other", 100, func() { f.expect(tb, absent("99999999999")) })
				within("pages", keys*rowsAKey, func() { sameIDs(t, idsOf(f.pages(tb, pageSize)), want...) })
				within("ids", keys*rowsAKey/2, func() { sameIDs(t, f.allIDs(tb, pageSize), want...) })
				within("a count", keys*rowsAKey/2, func() { f.count(tb, pageSize) })
				within("a lookup", 500, func() { must(source.LoadAll(t.Context(), tb, f.ticket, want[:10]))(t) })
				if kind != "text" {
					within("a look for new ids", 500, func() { must(tb.Newest(t.Context(), f.ticket, past(want[keys-5]), 50_000))(t) })
				}
				within("a missing id", 500, func() { f.expect(tb, absent("99999999999")) })
			}
		})
	}
}

func TestAScanOfMoreIDsThanItHoldsLosesNone(t *testing.T) {
	f := stocked(t, 9000)
	f.ticket.Release()
	tb := f.table("SELECT LPAD(id, 1000, 'k') AS id FROM t GROUP BY t.id", timeLimit(time.Minute))
	if n := must(tb.Count(t.Context()))(t); n != 9000 {
		t.Errorf("counted %d", n)
	}
}

func TestAScanLosesNoIDThatTheCollationFolds(t *testing.T) {
	t.Parallel()
	f := setUp(t, "CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_general_ci, n INT)", "INSERT INTO t VALUES ('a', 1), ('b', 2), ('B', 3), ('b', 4), ('c', 5)")
	tb := f.table("SELECT DISTINCT id, n FROM t", asRows)
	want := must(tb.Load(t.Context(), f.ticket, []string{"B", "a", "b", "c"}))(t)
	for limit := 1; limit <= 5; limit++ {
		sameRows(t, byID(f.pages(tb, limit)), want)
		sameIDs(t, slices.Sorted(slices.Values(f.allIDs(tb, limit))), "B", "a", "b", "c")
	}
}
