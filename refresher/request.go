package refresher

import (
	"cmp"
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

const causeNotFilled = "the app answered, and the key did not appear; see that the route caches it, and that key and redis.database are as the app has them"

// request is the protocol for keys that only the app writes: ask it for those that are absent, and see that they
// appear. To the app that is one more reader. It takes no lock, since the app might wait for it.
func (b *batch) request(ctx context.Context, keys []string, why intent.Reason) error {
	_, keys = b.reachable(keys)
	absent, err := b.cache.Missing(ctx, keys)
	if err != nil {
		return err
	}
	present := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(absent, key) })
	if !why.Reforms() {
		b.counts[outcome.Present] += len(present)
		return b.ask(ctx, absent, outcome.Filled)
	}
	err = b.ask(ctx, absent, outcome.Filled)
	for i := 0; i < len(present) && err == nil; i++ { // one at a time, so that an app that is down loses only one
		err = b.opts.Writer.Delete(ctx, present[i:i+1])
		if err == nil {
			err = b.ask(ctx, present[i:i+1], outcome.Refreshed)
		}
	}
	return err
}

// ask requests keys that are absent, and counts those that appear as done.
func (b *batch) ask(ctx context.Context, keys []string, done outcome.Kind) error {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i], _ = b.ks.ID(key)
	}
	var rows []source.Row
	results, err := b.opts.Writer.Ask(ctx, keys, func() (expected []string, err error) {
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
	for i, result := range results {
		switch {
		case result == entries.Done:
			b.count(keys[i], done)
		case result == entries.Refused && i < len(rows):
			rows[i].Cause = cmp.Or(rows[i].Cause, causeNotFilled)
			b.passOver(keys[i], rows[i])
		}
	}
	return err
}
