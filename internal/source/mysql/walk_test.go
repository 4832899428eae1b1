package mysql_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/cache-stoker/stoker/internal/source"
)

// numbers is a table n with the ids 0 to 5999, and a source whose one connection is free.
func numbers(t *testing.T) *fixture {
	f := setUp(t, "CREATE TABLE d (v INT)", "INSERT INTO d VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9)",
		"CREATE TABLE n (id INT PRIMARY KEY)",
		"INSERT INTO n SELECT a.v + 10*b.v + 100*c.v + 1000*e.v FROM d a, d b, d c, d e WHERE e.v < 6")
	f.ticket.Release()
	return f
}

func TestAWalkMeetsEveryIDOnce(t *testing.T) {
	f := numbers(t)
	for query, want := range map[string]int{
		"SELECT id FROM n":                     6000,
		"SELECT id FROM n WHERE id < 1000":     1000, // ends with its first stride
		"SELECT id FROM n WHERE id < 0":        0,
		"SELECT CAST(id AS CHAR) AS id FROM n": 6000,
	} {
		tb := f.table(query)
		if got := must(tb.Count(t.Context()))(t); got != int64(want) {
			t.Errorf("%s: counted %d, want %d", query, got, want)
		}
		var ids []int
		if err := tb.EachID(t.Context(), func(id []byte) { ids = append(ids, must(strconv.Atoi(string(id)))(t)) }); err != nil {
			t.Fatal(err)
		}
		slices.Sort(ids)
		if met, distinct := len(ids), len(slices.Compact(ids)); met != want || distinct != want {
			t.Errorf("%s: met %d ids, %d distinct, want %d", query, met, distinct, want)
		}
	}
	if held := f.server.Budget().State().InUse; held != 0 {
		t.Errorf("%d tickets were kept", held)
	}
}

func TestAWalkRetriesAPageAndThenGivesUp(t *testing.T) {
	const shortestStride, strideTries = 1000, 4
	for _, comesBack := range []bool{true, false} {
		f := numbers(t)
		met, failures := 0, 0
		f.afterQuery = func(err error) {
			switch {
			case err != nil:
				if failures++; comesBack && failures == 2 {
					f.Do("RENAME TABLE away TO n")
				}
			case met == shortestStride && failures == 0:
				f.Do("RENAME TABLE n TO away")
			}
		}
		err := f.table("SELECT id FROM n").EachID(t.Context(), func([]byte) { met++ })
		if comesBack && (err != nil || met != 6000 || failures != 2) {
			t.Errorf("met %d ids after %d failures: %v", met, failures, err)
		}
		if !comesBack && (err == nil || failures != strideTries) {
			t.Errorf("a table that stayed away gave %v after %d failures", err, failures)
		}
	}
}

func TestAWalkDoesNotRetryBadSQL(t *testing.T) {
	f := numbers(t)
	_, err := f.table("SELECT nothing FROM n").Count(t.Context())
	if queries := f.queries.Load(); !errors.Is(err, source.ErrConfig) || queries != 1 {
		t.Errorf("got %v after %d queries", err, queries)
	}
}
