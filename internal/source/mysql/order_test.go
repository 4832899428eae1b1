package mysql_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

func TestRowsReadGrowWithTheKeysOfSeveralParts(t *testing.T) {
	const keys, pageSize, rowsAKey = 1200, 20, 12
	for kind, b := range map[string]string{"integers": "INT", "text": "VARCHAR(9)"} {
		t.Run(kind, func(t *testing.T) {
			f := stocked(t, keys)
			f.Do("CREATE TABLE p (a INT, b " + b + ", n INT, PRIMARY KEY (a, b)) SELECT id % 2 AS a, id AS b, id AS n FROM t")
			f.Do("CREATE TABLE tag (n INT AUTO_INCREMENT PRIMARY KEY, a INT, b " + b + ", v INT, KEY (a, b)) SELECT a, b, v FROM p, d WHERE v < 2")
			f.Do("ANALYZE TABLE p, tag")
			for _, c := range []struct {
				query string
				shape setting
				times int // the rows that a key takes
			}{
				{"SELECT * FROM p", asValue, 1},
				{"SELECT * FROM tag", asRows, 3},
				{"SELECT a, b, (SELECT COUNT(*) FROM tag WHERE tag.a = p.a AND tag.b = p.b) AS tags FROM p", asValue, 2},
				{"SELECT a, b, COUNT(*) AS tags FROM tag GROUP BY a, b", asValue, 3},
			} {
				for _, pattern := range []string{"k:<a>:<b>", "k:<b>:<a>"} {
					tb := f.table(c.query, keyed(pattern), c.shape, timeLimit(time.Minute))
					within := func(what string, most int, do func() int) {
						var got int
						if n := f.rowsReadBy(func() { got = do() }); n > most*c.times || got == 0 {
							t.Errorf("%s of %s as %s: %d rows read for %d keys, want at most %d", what, c.query, pattern, n, got, most*c.times)
						}
					}
					var ids []string
					within("ids", keys*rowsAKey/2, func() int { ids = f.allIDs(tb, pageSize); return len(ids) })
					within("pages", keys*rowsAKey, func() int { sameIDs(t, idsOf(f.pages(tb, pageSize)), ids...); return len(ids) })
					within("a count", keys*rowsAKey/2, func() int { return f.count(tb, pageSize) })
					within("a lookup", 100, func() int {
						return len(must(source.LoadAll(t.Context(), tb, f.ticket, slices.Concat(ids[300:305], ids[900:905])))(t))
					})
					if len(ids) != keys {
						t.Errorf("%s as %s has %d ids", c.query, pattern, len(ids))
					}
				}
			}
		})
	}
}

func TestAStoredCursorKeepsItsOrderWhenTheIndexChanges(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a INT, b INT, PRIMARY KEY (b, a))", "INSERT INTO t VALUES (1, 1), (2, 1), (1, 2), (2, 2)")
	first := must(f.table("SELECT * FROM t", byAB).Page(t.Context(), f.ticket, source.Cursor{}, 2))(t)
	sameIDs(t, idsOf(first.Rows), "1:1", "2:1")
	f.Do("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a, b)")
	tb := f.table("SELECT * FROM t", byAB)
	sameIDs(t, idsOf(must(tb.Page(t.Context(), f.ticket, past(first.Next.After), 9))(t).Rows), "1:2", "2:2")
	sameIDs(t, must(tb.Newest(t.Context(), f.ticket, source.Cursor{}, 2))(t), "2:2", "2:1")
	for _, text := range []string{"", "1:1", "aa1:1", "ab1"} {
		if _, err := tb.Page(t.Context(), f.ticket, past(text), 9); err == nil {
			t.Errorf("went on from %q", text)
		}
	}
}

func TestAFullBatchOfScatteredKeysUsesTheIndex(t *testing.T) {
	f := stocked(t, 9000)
	f.Do("CREATE TABLE p (a INT, b VARCHAR(9), c INT, n INT, PRIMARY KEY (c, a, b)) SELECT id % 7 AS a, id AS b, id % 2 AS c, id AS n FROM t")
	f.Do("ANALYZE TABLE p")
	tb := f.table("SELECT * FROM p", keyed("k:<a>:<b>:<c>"), asValue, timeLimit(time.Minute))
	var ids []string
	for n := 1; len(ids) < source.MaxBatch; n += 17 {
		ids = append(ids, fmt.Sprintf("%d:%d:%d", n%7, n, n%2))
	}
	var rows []source.Row
	read := f.rowsReadBy(func() { rows = must(tb.Load(t.Context(), f.ticket, ids))(t) })
	rows = slices.DeleteFunc(rows, func(row source.Row) bool { return row.Outcome != source.Found })
	if len(rows) != len(ids) || read > 3*len(ids) {
		t.Errorf("found %d of %d keys by reading %d rows", len(rows), len(ids), read)
	}
}
