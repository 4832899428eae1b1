package refresher

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestARowThatFailsIsNamedAndItsBatchIsRefreshed(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, strings.Replace(products(logical), "SELECT *", "SELECT id, CAST(ABS(id - 7) AS UNSIGNED) - 1 AS free", 1))
	r.Products(20)
	w := on(t, r)
	for _, key := range keyRange(1, 20) {
		w.set(key, envelope("{}", -time.Minute), 0)
	}
	w.due(w.Keyspace, keyRange(1, 20))
	w.start()
	w.gives(outcome.Counts{outcome.Refreshed: 19, outcome.Unfit: 1})(w.await(20))
	if problems := w.Log.(health.Log).Problems(); len(problems) != 1 || !strings.Contains(problems[0].Text, "product:7") || !strings.Contains(problems[0].Text, "1690") {
		t.Errorf("want one problem with the key and its error, got %q", problems)
	}
}

func TestALockIsRenewedWhileItsQueryRuns(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), "{}", time.Hour)
	w.duringLoad(func() {
		left := w.ttl("product:1:updating")
		testenv.Eventually(t, "a renewal", func() bool {
			before := left
			left = w.ttl("product:1:updating")
			return left > before
		})
	})
	w.gives(outcome.Counts{outcome.Refreshed: 1})(w.reload(key(1)))
	w.hasNoLocks(1)
}

// addsSeen notes the most bytes that one step has stored.
type addsSeen struct {
	entries.Writer
	most int
}

func (a *addsSeen) Add(ctx context.Context, writes []entries.Write) ([]entries.Result, error) {
	size := 0
	for _, w := range writes {
		size += len(w.New.Raw)
	}
	a.most = max(a.most, size)
	return a.Writer.Add(ctx, writes)
}

func TestLargeValuesAreFilledAFewAtATime(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, strings.Replace(products(""), "SELECT *", "SELECT id, REPEAT('x', 1000000) AS body", 1))
	r.Products(30)
	w := on(t, r)
	seen := &addsSeen{Writer: w.opts.Writer}
	w.opts.Writer = seen
	w.gives(outcome.Counts{outcome.Filled: 30})(w.fill(keyRange(1, 30)...))
	if seen.most > 12<<20 {
		t.Errorf("%d bytes were held at once", seen.most)
	}
}
