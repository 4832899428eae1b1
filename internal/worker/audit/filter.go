package audit

import (
	"context"

	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// idsPerQuery keeps each query of the walk short.
const idsPerQuery = 10_000

// realKeys asks the filter about a sample of the rows. They are drawn from the database, because a key that the
// filter rejects is the least likely to be cached.
func (a *audit) realKeys(ctx context.Context) error {
	var suspects []string
	err := sample(a.Sample, func(visit func(string) error) error { return a.eachRealKey(ctx, visit) }, func(keys []string) error {
		a.report.FilterTested += len(keys)
		rejected, err := a.rejected(ctx, keys)
		suspects = append(suspects, rejected...)
		if err != nil || len(suspects) < maxSuspects {
			return err
		}
		keys, suspects = suspects, nil
		return a.confirmRejected(ctx, keys)
	})
	if err != nil || len(suspects) == 0 {
		return err
	}
	return a.confirmRejected(ctx, suspects)
}

// confirmRejected counts the keys that still have rows, and are still rejected once a new row has had time to reach the filter.
func (a *audit) confirmRejected(ctx context.Context, suspects []string) error {
	if err := loop.Sleep(ctx, grace); err != nil {
		return err
	}
	return inBatches(suspects, func(keys []string) error {
		keys, err := a.rejected(ctx, keys)
		if err != nil {
			return err
		}
		return a.load(ctx, unread(keys), func(from int, rows []source.Row, _ judge.Judge) error {
			for i, row := range rows {
				if row.Outcome != source.Absent {
					a.report.count(judge.Finding{Key: keys[from+i], Verdict: Rejected})
				}
			}
			return nil
		})
	})
}

func (a *audit) rejected(ctx context.Context, keys []string) (rejected []string, err error) {
	answers, err := a.Filter(ctx, keys)
	for i, answer := range answers {
		if answer.Lacks() {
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
