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

// jobsAtOnce returns how many of some keyspaces' jobs a command runs together. A few take turns, so that each has the
// whole budget and the progress bar. Many are mostly small, and would spend their time on round trips.
func jobsAtOnce(keyspaces int) int {
	const few, atOnce = 16, 8
	if keyspaces <= few {
		return 1
	}
	return atOnce
}

// eachJob runs a job for each item, whether or not others fail, and hands tell the results in order.
func eachJob[T, R any](items []T, job func(T) (R, error), tell func(T, R, error)) {
	turns := make([]chan struct{}, len(items)+1) // each is closed once the items before it have been told
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])
	atOnce := jobsAtOnce(len(items))
	running := make(chan struct{}, atOnce)
	for i, item := range items {
		if atOnce == 1 { // so that a report is not written over the next job's bar
			<-turns[i]
		}
		running <- struct{}{}
		go func() {
			result, err := job(item)
			<-running
			<-turns[i]
			tell(item, result, err)
			close(turns[i+1])
		}()
	}
	<-turns[len(items)]
}
