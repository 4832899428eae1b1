package mysql_test

import (
	"slices"
	"testing"

	"github.com/cache-stoker/stoker/internal/source"
)

func TestARereadShowsEveryChangeWhereverItIs(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (id INT, a VARCHAR(9), b VARCHAR(9), KEY (id))")
	tb := f.table("SELECT * FROM t")
	for _, change := range []string{
		"DO 0",
		"UPDATE t SET a = 'new' WHERE id = 2",
		"UPDATE t SET a = 'new' WHERE id = 8",
		"UPDATE t SET a = NULL WHERE id = 6",
		"UPDATE t SET a = 'x', b = 'yz' WHERE id = 4",
		"UPDATE t SET a = b, b = 'xy' WHERE id = 4",
		"DELETE FROM t WHERE id = 4",
		"DELETE FROM t WHERE id >= 6",
		"DELETE FROM t",
		"INSERT INTO t VALUES (3, 'a', 'b')",
		"INSERT INTO t VALUES (4, 'xy', 'z')",
		"INSERT INTO t VALUES (8, 'c', NULL)",
	} {
		f.Do("DELETE FROM t")
		f.Do("INSERT INTO t VALUES (2, 'a', 'b'), (4, 'xy', 'z'), (6, '', ''), (8, 'c', NULL), (99, '', '')")
		page := must(tb.Page(t.Context(), f.ticket, source.Cursor{}, 4))(t)
		if len(page.Digests) != 4 {
			t.Fatalf("the page has %d digests", len(page.Digests))
		}
		f.Do(change)
		f.Do("INSERT INTO t VALUES (100, '', '')") // so that the table is never empty
		want := must(source.LoadAll(t.Context(), tb, f.ticket, idsOf(page.Rows)))(t)
		if got := must(tb.Reread(t.Context(), f.ticket, page))(t); !slices.Equal(got, want) {
			t.Errorf("after %s:\n got %v\nwant %v", change, got, want)
		}
	}
}
