package audit_test

import (
	"fmt"
	"testing"

	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func TestCompareBlamesNoEntryForAWriteInFlight(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products)
	r.Products(1)
	_, err := audit.Compare(t.Context(), options(r), "product:1") // so that each look below is one query
	testenv.Must(t, err)

	commit := func(name string) { r.DB.Do("UPDATE product SET name = ?", name) }
	cache := func(name string) { set(t, r, map[string]string{"product:1": fmt.Sprintf(`{"id":1,"name":%q}`, name)}) }
	// The entry is "b" at two looks, and right at neither: the row is read before one commit, and after the next.
	afterRow := []func(){func() { commit("b"); cache("b"); commit("c") }, func() {}, func() { cache("c") }}
	r.AfterQuery(func() {
		afterRow[0]()
		afterRow = afterRow[1:]
	})
	got, err := audit.Compare(t.Context(), options(r), "product:1")
	if err != nil || got.Verdict != judge.Matching || len(afterRow) > 0 {
		t.Errorf("got %+v and %v, with %d looks to go", got, err, len(afterRow))
	}
}
