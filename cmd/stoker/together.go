package main

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// sideBySide does each keyspace's small piece of work on Redis, several at once, so that hundreds do not wait for each
// other's round trips. It starts no more after a failure. It returns the results of those that succeeded, in order.
func sideBySide[T, R any](items []T, work func(T) (R, error)) (results []R, err error) {
	const atOnce = 16
	group, unfailed := errgroup.WithContext(context.Background())
	group.SetLimit(atOnce)
	done := make([]*R, len(items))
	for i, item := range items {
		group.Go(func() error {
			if unfailed.Err() != nil {
				return nil
			}
			result, err := work(item)
			if err == nil {
				done[i] = &result
			}
			return err
		})
	}
	err = group.Wait()
	for _, result := range done {
		if result != nil {
			results = append(results, *result)
		}
	}
	return results, err
}
