package mysql_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/source"
)

// pages reads a whole table, and checks that each page reads the same a second time.
func (f *fixture) pages(tb *table, limit int) (rows []source.Row) {
	f.t.Helper()
	for p := (source.Page{}); !p.Done; {
		p = must(tb.Page(f.t.Context(), f.ticket, p.Next, limit))(f.t)
		sameRows(f.t, must(tb.Reread(f.t.Context(), f.ticket, p))(f.t), p.Rows)
		rows = append(rows, p.Rows...)
	}
	return rows
}

func (f *fixture) allIDs(tb *table, limit int) (ids []string) {
	f.t.Helper()
	for next, n := (source.Cursor{}), limit; n >= limit; {
		var err error
		next, n, err = tb.IDs(f.t.Context(), f.ticket, next, limit, func(id []byte) { ids = append(ids, string(id)) })
		must(0, err)(f.t)
	}
	return ids
}

func (f *fixture) count(tb *table, limit int) (total int) {
	f.t.Helper()
	for next, n := (source.Cursor{}), limit; n >= limit; total += n {
		var err error
		next, n, err = tb.IDs(f.t.Context(), f.ticket, next, limit, nil)
		must(0, err)(f.t)
	}
	return total
}

func byID(rows []source.Row) []source.Row {
	return slices.SortedFunc(slices.Values(rows), func(a, b source.Row) int { return strings.Compare(a.ID, b.ID) })
}

func TestPagesOfAnySizeAgreeWithLoad(t *testing.T) {
	for _, c := range []struct {
		idType, rows string
		ids          []string // sorted as text
	}{
		{"BIGINT", "(-5), (0), (NULL), (2), (2), (2), (9007199254740992), (9007199254740993), (10), (10)", []string{"-5", "0", "10", "2", "9007199254740992", "9007199254740993"}},
		{"BIGINT(22) ZEROFILL", "(7), (18446744073709551614), (18446744073709551615)", []string{"18446744073709551614", "18446744073709551615", "7"}},
		{"VARCHAR(9) COLLATE utf8mb4_general_ci", "('a'), ('b'), ('B'), ('b'), ('b '), ('c'), (NULL), ('D'), ('d'), ('茶')", []string{"B", "D", "a", "b", "b ", "c", "d", "茶"}},
		{"VARBINARY(9)", "('a'), ('A'), (x'ff'), (x'ff')", []string{"A", "a", "\xff"}},
		{"DATE", "('2030-01-02'), ('2030-01-01'), ('2030-01-01')", []string{"2030-01-01", "2030-01-02"}},
	} {
		f := setUp(t, "CREATE TABLE t (n INT AUTO_INCREMENT PRIMARY KEY, id "+c.idType+", KEY (id))", "INSERT INTO t (id) VALUES "+c.rows)
		for _, tb := range []*table{f.table("SELECT * FROM t"), f.table("SELECT * FROM t", asRows)} {
			want := must(tb.Load(t.Context(), f.ticket, c.ids))(t)
			for limit := 1; limit <= 10; limit++ {
				sameRows(t, byID(f.pages(tb, limit)), want)
				sameIDs(t, slices.Compact(slices.Sorted(slices.Values(f.allIDs(tb, limit)))), c.ids...)
			}
		}
	}
}

func TestIDsComeOnceAndInOrder(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT(4) ZEROFILL)", "INSERT INTO t VALUES (10), (7), (7), (NULL), (0), (9)")
	tb := f.table("SELECT * FROM t", asRows)
	for limit := 1; limit <= 5; limit++ {
		sameIDs(t, f.allIDs(tb, limit), "0", "7", "9", "10")
		if n := f.count(tb, limit); n != 4 {
			t.Errorf("counted %d ids by %d", n, limit)
		}
	}
	sameIDs(t, must(tb.Newest(t.Context(), f.ticket, source.Cursor{}, 2))(t), "10", "9")
	sameIDs(t, must(tb.Newest(t.Context(), f.ticket, past("0"), 9))(t), "10", "9", "7")
}

func TestAPageOfLargeValuesEndsEarlyAndLosesNothing(t *testing.T) {
	for _, idType := range []string{"INT", "CHAR(1)"} {
		f := setUp(t, "CREATE TABLE t (id "+idType+" PRIMARY KEY, v LONGTEXT)",
			"INSERT INTO t (id) VALUES (1), (2), (3), (4), (5)", "UPDATE t SET v = REPEAT('x', 3000000)")
		for _, tb := range []*table{f.table("SELECT * FROM t", asValue), f.table("SELECT * FROM t", asRows)} {
			first := must(tb.Page(t.Context(), f.ticket, source.Cursor{}, 100))(t)
			second := must(tb.Page(t.Context(), f.ticket, first.Next, 100))(t)
			if len(first.Rows) != 3 || first.Done || len(second.Rows) != 2 || !second.Done || first.Rows[2].Outcome != source.Found {
				t.Errorf("%s, %s: pages of %d and %d", idType, tb.ks.Shape, len(first.Rows), len(second.Rows))
			}
		}
		if n := f.failures.Load(); n != 0 {
			t.Errorf("ending early counted as %d failures", n)
		}
	}
}

func TestRereadSeesWhatChanged(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", "INSERT INTO t VALUES (1, 'a'), (3, 'b'), (4, 'c')")
	tb := f.table("SELECT * FROM t", asValue)
	p := must(tb.Page(t.Context(), f.ticket, source.Cursor{}, 3))(t)
	f.Do("REPLACE INTO t VALUES (2, 'new'), (3, 'changed')")
	f.Do("DELETE FROM t WHERE id = 4")
	sameRows(t, must(tb.Reread(t.Context(), f.ticket, p))(t), []source.Row{found("1", "a"), found("3", "changed"), absent("4")})
}

func TestSelectedIDsAreCanonicalAndInOrder(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, ref VARCHAR(9))", "INSERT INTO t VALUES (1, '009'), (2, NULL), (3, '7.00'), (4, '9'), (5, '0')")
	tb := f.table("SELECT id FROM t")
	sameIDs(t, must(tb.SelectIDs(t.Context(), f.ticket, "SELECT ref, id FROM t ORDER BY id DESC"))(t), "0", "9", "7")
	sameIDs(t, must(f.table("SELECT ref AS id FROM t").SelectIDs(t.Context(), f.ticket, "SELECT ref FROM t ORDER BY id LIMIT 3"))(t), "009", "7.00")
	if _, err := tb.SelectIDs(t.Context(), f.ticket, "SELECT nope FROM t"); !errors.Is(err, source.ErrConfig) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkRead reports rows a second, the server's work included.
func BenchmarkRead(b *testing.B) {
	const total = 100_000
	f := setUp(b, "CREATE TABLE d (n INT)", "INSERT INTO d VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
		"CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(200), price DECIMAL(8,2), at DATETIME)",
		"INSERT INTO t (name, price, at) SELECT REPEAT('name ', 30), 19.9, NOW() FROM d a, d b, d c, d e, d f")
	tb := f.table("SELECT * FROM t")
	b.Run("pages", func(b *testing.B) {
		for b.Loop() {
			for p := (source.Page{}); !p.Done; {
				p = must(tb.Page(b.Context(), f.ticket, p.Next, 2000))(b)
			}
		}
		b.ReportMetric(float64(b.N*total)/b.Elapsed().Seconds(), "rows/s")
	})
	b.Run("ids", func(b *testing.B) {
		for b.Loop() {
			_, n, err := tb.IDs(b.Context(), f.ticket, source.Cursor{}, total, func([]byte) {})
			must(n, err)(b)
		}
		b.ReportMetric(float64(b.N*total)/b.Elapsed().Seconds(), "rows/s")
	})
}
