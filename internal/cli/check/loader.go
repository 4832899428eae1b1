package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/loader"
)

// loaderTries is how many keys are requested.
const loaderTries = 3

// loader requests a few keys, as any reader could. c, tb and s are nil where those could not be had. The table's
// rows have no values, and are replaced with the loader's.
func (r *Report) loader(ctx context.Context, c *cache, ks *keyspace.Keyspace, tb *table, s *census) {
	t := r.on("loader").of(ks)
	keys, absent := keysToRequest(ctx, c, ks, tb, s)
	if tb != nil {
		tb.rows = nil
	}
	madeUp := len(keys) == 0 // any id shows whether the app is up, and accepts the token
	if madeUp {
		keys = []string{ks.Keys.Example()}
	}
	var took time.Duration
	var requests int
	l := loader.New(ks, func(d time.Duration, _ error) { took, requests = took+d, requests+1 })
	defer l.Close()
	rows, err := request(ctx, l, ks, keys)
	if err != nil {
		t.addProblem(Problem, problem.Of(err), "see the app's log")
		return
	}
	if madeUp {
		t.add(Skipped, "the app answers, and no key is known to try its values with", "check again once the app has cached some, or add a query that lists ids")
		return
	}
	found := slices.DeleteFunc(slices.Clone(rows), func(row source.Row) bool { return row.Outcome != source.Found })
	if len(found) == 0 {
		why := cmp.Or(rows[0].Problem, source.NotServed)
		t.add(Problem, fmt.Sprintf("none of %s got a value, such as %s: %s", counted(len(rows), "key"), listed(keys[:1]), why.Cause), why.Cure)
		return
	}
	each := took / time.Duration(requests)
	answered := fmt.Sprintf("it answered for %s, in %s each", counted(len(found), "key"), each.Round(100*time.Microsecond))
	switch key := ks.Key(found[0].ID); {
	case ks.AppWrites() && !absent:
		t.add(Skipped, answered+", and no key is missing to show that the route fills it", "delete one key, and check again")
	case ks.AppWrites() && !appears(ctx, c, key):
		t.add(Problem, "the app answered, and "+listed([]string{key})+" did not appear",
			"see that the route caches it, and that key and redis.database are as the app has them")
	case ks.AppWrites():
		t.ok("%s, and the app filled %s", answered, listed([]string{key}))
	default:
		t.ok("%s", answered)
	}
	if tb != nil && !ks.AppWrites() {
		tb.rows = found
	}
	loaderBudget(r.on("budget").of(ks), ks, tb, s, each)
}

// keysToRequest prefers keys that are absent where the app writes, and reports whether it found such.
func keysToRequest(ctx context.Context, c *cache, ks *keyspace.Keyspace, tb *table, s *census) (keys []string, absent bool) {
	switch {
	case ks.Keys.Single():
		keys = []string{ks.Key("")}
	case tb != nil && len(tb.rows) > 0:
		for _, row := range tb.rows {
			keys = append(keys, ks.Key(row.ID))
		}
	case s != nil:
		keys = s.keys
	}
	if ks.AppWrites() && c != nil {
		missing, _ := entries.New(c.Client, c.Now).Missing(ctx, keys) // a failure of Redis has been reported
		absent = len(missing) > 0
		if absent {
			keys = missing
		}
	}
	return keys[:min(len(keys), loaderTries)], absent
}

func request(ctx context.Context, l *loader.Loader, ks *keyspace.Keyspace, keys []string) (rows []source.Row, err error) {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i], _ = ks.ID(key)
	}
	err = l.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) error {
		rows, err = source.LoadAll(ctx, l, t, ids)
		return err
	})
	return rows, err
}

func appears(ctx context.Context, c *cache, key string) bool {
	keys := []string{key}
	results, _ := entries.New(c.Client, c.Now).Ask(ctx, keys, func() ([]string, error) { return keys, nil })
	return results[0] == entries.Done
}

// loaderBudget says how long a prewarm takes, and whether every key can be refreshed in time.
func loaderBudget(t topic, ks *keyspace.Keyspace, tb *table, s *census, each time.Duration) {
	l := ks.Loader
	limit := func(concurrency int) (perSecond float64, setting string, value float64) {
		if busy := float64(concurrency) / each.Seconds(); busy < l.MaxRequestsPerSecond {
			return busy, "loader.max_concurrency", float64(l.MaxConcurrency)
		}
		return l.MaxRequestsPerSecond, "loader.max_requests_per_second", l.MaxRequestsPerSecond
	}
	if tb != nil && tb.prewarmed > 0 {
		requests := float64(tb.prewarmed)
		if !ks.AppWrites() { // a fill reads each value twice
			requests *= 2
		}
		perSecond, setting, _ := limit(max(l.MaxConcurrency-1, 1))
		text := fmt.Sprintf("a prewarm of %s takes about %s", counted(tb.prewarmed, "key"), display.Seconds(requests/perSecond))
		if !ks.AppWrites() && !ks.Logical && requests/perSecond > ks.Timing.TTL.Seconds() {
			t.add(Warning, text+", so the first expire before the last are filled", "raise "+setting+", lengthen ttl, or choose fewer keys with prewarm's ids")
		} else {
			t.ok("%s", text)
		}
	}
	if due, period := dueRate(ks, tb, s); due > 0 {
		perSecond, setting, value := limit(l.MaxConcurrency)
		share := due / period / perSecond
		judgeDemand(t, due/period, share, setting, share*value)
	}
}
