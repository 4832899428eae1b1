package refresher

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

var (
	causeNotFilled = problem.New("the app answered, and the key did not appear; see that the route caches it, and that key and redis.database are as the app has them")
	causeNotServed = problem.New("the app answers 404 for it while it is cached, so it is not deleted; check loader.url")
)

// request is the protocol for keys that only the app writes: ask it for those that are absent, and see that they
// appear. To the app that is one more reader. It takes no lock, since the app might wait for it.
func (b *batch) request(ctx context.Context, keys []string, why intent.Reason) error {
	present, absent, err := b.presentAndAbsent(ctx, keys)
	if err != nil {
		return err
	}
	_, err = b.ask(ctx, absent, outcome.Filled)
	if !why.Policy().Reforms {
		b.counts[outcome.Present] += len(present)
		return err
	}
	if err != nil {
		return err
	}
	return b.replace(ctx, present)
}

// replace has the app fill keys anew. A key has to be deleted for that, and is lost if the app then fails. So keys
// go one at a time, and only just after the app has shown that the route works.
func (b *batch) replace(ctx context.Context, keys []string) error {
	works := false
	for i, key := range keys {
		if !works {
			rows, _, err := b.requestRows(ctx, keys[i:i+1])
			if err != nil {
				return err
			}
			if len(rows) > 0 && rows[0].Outcome != source.Found {
				b.leave(key, judge.Decision{Outcome: outcome.Unfit, Refusal: cmp.Or(rows[0].Problem, causeNotServed)})
				continue
			}
		}
		if err := b.opts.Writer.Delete(ctx, keys[i:i+1]); err != nil {
			return err
		}
		unfilled, err := b.ask(ctx, keys[i:i+1], outcome.Refreshed)
		if err != nil {
			return err
		}
		works = len(unfilled) == 0
		if !works && unfilled[0].Outcome != source.Absent {
			return fmt.Errorf("%q was deleted and did not come back, so no more keys are: %w", key, unfilled[0].Problem)
		}
	}
	return nil
}

// ask requests keys that are absent, and counts those that appear as done. It returns the answers for the others.
func (b *batch) ask(ctx context.Context, keys []string, done outcome.Kind) (unfilled []source.Row, err error) {
	rows, results, err := b.requestRows(ctx, keys)
	for i, result := range results {
		switch {
		case result == entries.Done:
			b.count(keys[i], done)
		case result == entries.Refused && i < len(rows):
			rows[i].Problem = cmp.Or(rows[i].Problem, causeNotFilled)
			d := judge.Decision{Outcome: outcome.NoRow}
			if rows[i].Outcome != source.Absent {
				d = judge.Decision{Outcome: outcome.Unfit, Refusal: rows[i].Problem}
			}
			b.leave(keys[i], d)
			unfilled = append(unfilled, rows[i])
		}
	}
	return unfilled, err
}

// requestRows returns the app's answers for the first of some keys, and which of all exist afterwards. A dry run gets no answers.
func (b *batch) requestRows(ctx context.Context, keys []string) (rows []source.Row, results []entries.Result, err error) {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i], _ = b.ks.ID(key)
	}
	results, err = b.opts.Writer.Ask(ctx, keys, func() (expected []string, err error) {
		err = b.load(ctx, ids, func(from int, part []source.Row) error {
			for i, row := range part {
				if row.Outcome == source.Found {
					expected = append(expected, keys[from+i])
				}
			}
			rows = append(rows, part...)
			return nil
		})
		return expected, err
	})
	return rows, results, err
}
