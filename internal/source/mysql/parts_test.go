package mysql_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

func keyed(pattern string) setting {
	return func(ks *keyspace.Keyspace) {
		ks.Keys, _ = keyspace.ParseTemplate(pattern, false)
		ks.Lock = keyspace.PresetLock("stoker", ks.Keys)
	}
}

func asHash(ks *keyspace.Keyspace) { ks.Shape = keyspace.Hash }

var byAB = keyed("k:<a>:<b>")

func stray(id, cause string) source.Row {
	return source.Row{ID: id, Outcome: source.Unfit, Problem: problem.Problem{Cause: cause}}
}

func TestAKeyOfSeveralPartsHasEveryShape(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a INT, b VARCHAR(9), v INT, KEY (a, b))", "INSERT INTO t VALUES (1, 'x', 10), (1, 'y:z', 11), (2, 'x', 20), (2, 'x', 21)")
	f.expect(f.table("SELECT * FROM t", byAB), found("1:x", `{"a":1,"b":"x","v":10}`), absent("2:y:z"), stray("2:x", "more than one row"),
		foreign("1"), foreign("1:"), foreign(":x"), foreign("01:x"), foreign("x:1"), foreign(`:("1","x")`))
	f.expect(f.table("SELECT * FROM t", byAB, asValue), found("1:y:z", "11"), found("1:x", "10"))
	f.expect(f.table("SELECT * FROM t", byAB, asRows, orderBy("v DESC")), found("2:x", `[{"a":2,"b":"x","v":21},{"a":2,"b":"x","v":20}]`))
	f.expect(f.table("SELECT a, b FROM t", byAB, asHash), found("1:x", string(codec.AppendField(codec.AppendField(nil, "a", []byte("1")), "b", []byte("x")))))
	f.expect(f.table("SELECT * FROM t", keyed("k:<B>/<id>"), asValue, func(ks *keyspace.Keyspace) { ks.IDColumn = "a" }), found("y:z/1", "11"))
	f.expect(f.table("SELECT v, a FROM t", keyed("k:<v>"), asValue), found("21", "2"))
	if must(f.table("SELECT * FROM t", keyed("k:<a>:<v>")).Describe(t.Context(), f.ticket))(t).IntegerID {
		t.Error("two integers passed for one")
	}
	if _, err := f.table("SELECT * FROM t WHERE v < 0", byAB).Load(t.Context(), f.ticket, []string{"1:x"}); !errors.Is(err, source.ErrEmpty) {
		t.Errorf("a query with no rows gave %v", err)
	}
}

func TestPartsThatDoNotFitTheQueryAreConfigErrors(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a INT, b VARCHAR(9), v INT, w FLOAT)")
	integers := func(ks *keyspace.Keyspace) { ks.Keys, _ = keyspace.ParseTemplate("k:<a>:<b>", true) }
	for want, settings := range map[string][]setting{
		`no column "c" for the key's <c>`: {keyed("k:<a>:<c>")},
		`"w" is FLOAT`:                    {keyed("k:<a>:<w>")},
		"remove integer_ids":              {integers},
		"exactly one column":              {byAB, asValue},
		"remove id_format":                {byAB, formatted(keyspace.UUID)},
	} {
		_, err := f.table("SELECT * FROM t", settings...).Describe(t.Context(), f.ticket)
		if !errors.Is(err, source.ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestARowWithNoKeyIsSkippedAndNeverTakenForAnother(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a VARBINARY(9), b VARBINARY(9), v INT, KEY (a, b))",
		"INSERT INTO t VALUES ('a:b', 'c', 1), ('a', 'b:c', 2), ('x:y', 'z', 3), ('', 'e', 4), ('n', NULL, 5), (NULL, NULL, 6)")
	tb := f.table("SELECT * FROM t", byAB, asValue)
	want := []source.Row{
		stray(`:(NULL,NULL)`, "NULL or empty"), stray(`:("","e")`, "NULL or empty"), found("a:b:c", "2"),
		stray(`:("a:b","c")`, "another separator"), stray(`:("n",NULL)`, "`b` is NULL"), stray(`:("x:y","z")`, "another separator"),
	}
	for limit := 1; limit <= 7; limit++ {
		sameRows(t, f.pages(tb, limit), want)
	}
	f.expect(tb, append(want, absent("x:y:z"))...)
	for _, row := range want {
		if _, claimed := tb.ks.ID(tb.ks.Key(row.ID)); claimed != (row.Outcome == source.Found) {
			t.Errorf("the key of %s is claimed: %v", row.ID, claimed)
		}
	}
	f.ticket.Release()
	if n := must(tb.Count(t.Context()))(t); n != 6 {
		t.Errorf("counted %d", n)
	}
}

func TestEachPartIsMatchedExactly(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a VARCHAR(9) CHARSET latin1, b BIGINT(22) ZEROFILL, c DATE, v INT, PRIMARY KEY (a, b, c))",
		"INSERT INTO t VALUES ('alice', 18446744073709551614, '2030-01-01', 1), ('alice', 18446744073709551615, '2030-01-01', 2), ('é', 7, '2030-01-02', 3)")
	tb := f.table("SELECT * FROM t", keyed("k:<a>:<b>:<c>"), asValue)
	rows := []source.Row{found("alice:18446744073709551614:2030-01-01", "1"), found("alice:18446744073709551615:2030-01-01", "2"), found("é:7:2030-01-02", "3")}
	sameRows(t, f.pages(tb, 1), rows)
	f.expect(tb, append(rows, foreign("ALICE:18446744073709551614:2030-01-01"), foreign("é :7:2030-01-02"), absent("ALICE:7:2030-01-01"),
		foreign("é:007:2030-01-02"), foreign("é:7:2030-1-2"), foreign("茶:7:2030-01-02"))...)
}

func TestARowThatFailsSpoilsNoOtherKeyOfSeveralParts(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a INT, b INT, n BIGINT UNSIGNED, PRIMARY KEY (a, b))", "INSERT INTO t VALUES (1, 1, 5), (1, 2, 0), (2, 1, 7)")
	tb := f.table("SELECT a, b, n - 1 AS v FROM t", byAB, asValue)
	for limit := 1; limit <= 4; limit++ {
		sameRows(t, f.pages(tb, limit), []source.Row{found("1:1", "4"), {ID: "1:2", Outcome: source.Failed, Problem: problem.Problem{Cause: "out of range"}}, found("2:1", "6")})
	}
}

func TestAnIDsQuerySelectsThePartsInOrder(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (a INT, b VARCHAR(9))", "INSERT INTO t VALUES (2, 'x'), (1, NULL), (1, '7.00'), (2, 'x')")
	tb := f.table("SELECT * FROM t", byAB)
	sameIDs(t, must(tb.SelectIDs(t.Context(), f.ticket, "SELECT a * 1.0, b, 5 FROM t ORDER BY a DESC"))(t), "2:x", "1:7.00")
	if _, err := tb.SelectIDs(t.Context(), f.ticket, "SELECT a FROM t"); !errors.Is(err, source.ErrConfig) {
		t.Errorf("one column gave %v", err)
	}
	err := f.server.Find(t.Context(), f.ticket, tb.ks, []string{"SELECT a FROM t WHERE a IN (", ")"}, []any{1}, func(string) error { return nil })
	if !errors.Is(err, source.ErrLost) {
		t.Errorf("one column gave %v", err)
	}
}

func TestRandomRowsAreEachListedAndPagedOnce(t *testing.T) {
	f := setUp(t, "CREATE TABLE t (n INT PRIMARY KEY, a VARCHAR(9) COLLATE utf8mb4_general_ci, b VARBINARY(9), c BIGINT, KEY (c, a, b))")
	texts := rapid.SampledFrom([]any{nil, "", "a", "A", "a ", "a:", ":", "::", "a::b", "b", "é", `"`, `\`, "?", "NULL", "(", "-"})
	blobs := rapid.SampledFrom([]any{nil, "", "a", "A", ":", "b:a", "\x00", "\xff", "'", `","`})
	numbers := rapid.SampledFrom([]any{nil, -1, 0, 9, 10, int64(1<<53 + 1), int64(1 << 53)})
	row := rapid.Custom(func(t *rapid.T) [3]any { return [3]any{texts.Draw(t, "a"), blobs.Draw(t, "b"), numbers.Draw(t, "c")} })
	rapid.Check(t, func(r *rapid.T) {
		pattern := rapid.SampledFrom([]string{"k:<a>:<b>:<c>", "k:<c>-<b>::<a>", "k:<b>:<c>", "k:<a>::<b>"}).Draw(r, "pattern")
		query := rapid.SampledFrom([]string{"SELECT * FROM t", "SELECT a, b, c, MIN(n) AS n FROM t GROUP BY a, b, c, t.n"}).Draw(r, "query")
		tb := f.table(query, keyed(pattern), rapid.SampledFrom([]setting{asRows, asHash}).Draw(r, "shape"))
		keys, limit := tb.ks.Keys, rapid.IntRange(1, 12).Draw(r, "limit")

		f.Do("DELETE FROM t")
		tuples, owners := map[string]bool{}, map[string]int{}
		for n, cells := range rapid.SliceOfN(row, 1, 16).Draw(r, "rows") {
			must(f.Exec("INSERT INTO t VALUES (?, ?, CAST(UNHEX(?) AS BINARY), ?)", n, cells[0], hexOf(cells[1]), cells[2]))(t)
			parts, tuple := make([]string, len(keys.Parts())), ""
			for i, name := range keys.Parts() {
				c := cells[name[0]-'a']
				tuple += fmt.Sprintf("%#v ", c)
				if c != nil {
					parts[i] = fmt.Sprint(c)
				}
			}
			tuples[tuple] = true
			if id, ok := keys.Join(parts...); ok {
				owners[id]++
			}
		}

		paged := byID(f.pages(tb, limit))
		ids := idsOf(paged)
		if len(ids) != len(tuples) || len(slices.Compact(slices.Clone(ids))) != len(ids) {
			r.Fatalf("paged %q, want each of %v once", ids, tuples)
		}
		listed := slices.Sorted(slices.Values(f.allIDs(tb, limit)))
		if tb.ks.Shape != keyspace.Rows { // in which an id with two rows may come twice
			listed = slices.Compact(listed)
		}
		if !slices.Equal(listed, ids) {
			r.Fatalf("listed %q, and paged %q", listed, ids)
		}
		loaded := must(source.LoadAll(t.Context(), tb, f.ticket, ids))(t)
		for i, row := range paged {
			fit := owners[row.ID] == 1 || owners[row.ID] > 1 && tb.ks.Shape == keyspace.Rows
			if row != loaded[i] || fit != (row.Outcome == source.Found) || !fit && row.Outcome != source.Unfit {
				r.Fatalf("paged %+v and loaded %+v, of %d rows", row, loaded[i], owners[row.ID])
			}
			delete(owners, row.ID)
		}
		if len(owners) > 0 {
			r.Fatalf("%v were not paged", owners)
		}
	})
}

func hexOf(text any) any {
	if text == nil {
		return nil
	}
	return fmt.Sprintf("%x", text)
}
