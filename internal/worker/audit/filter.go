package audit

import (
	"context"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// idsPerQuery keeps each query of the walk short.
const idsPerQuery = 10_000

// realKeys asks the filter about a sample of the rows. They are drawn from MySQL, because a key that the
// filter rejects is the least likely to be cached.
func (a *audit) realKeys(ctx context.Context) error {
	first := func(keys []string) ([]string, error) {
		a.report.FilterTested += len(keys)
		return a.rejected(ctx, keys)
	}
	second := func(keys []string) error {
		keys, err := a.rejected(ctx, keys)
		if err != nil || len(keys) == 0 {
			return err
		}
		return a.load(ctx, keys, func(keys []string, rows []source.Row, _ judge.Judge) error {
			for i, row := range rows {
				if row.Outcome != source.Absent {
					a.report.add(judge.Finding{Key: keys[i], Verdict: Rejected})
				}
			}
			return nil
		})
	}
	_, err := a.twice(ctx, func(visit func(string) error) error { return a.eachRealKey(ctx, visit) }, first, second)
	return err
}

func (a *audit) rejected(ctx context.Context, keys []string) (rejected []string, err error) {
	answers, err := a.Filter(ctx, keys)
	for i, answer := range answers {
		if answer == filter.Absent {
			rejected = append(rejected, keys[i])
		}
	}
	return rejected, err
}

// eachRealKey visits the key of every row. It holds no ticket while visit runs, which may need one.
func (a *audit) eachRealKey(ctx context.Context, visit func(key string) error) error {
	var cursor source.Cursor
	for n := idsPerQuery; n >= idsPerQuery; {
		var keys []string
		err := a.Lister.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
			cursor, n, err = a.Lister.IDs(ctx, t, cursor, idsPerQuery, func(id []byte) { keys = append(keys, a.Keyspace.Key(string(id))) })
			return err
		})
		for _, key := range keys {
			if _, ok := a.Keyspace.ID(key); ok && err == nil {
				err = visit(key)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
