// Package top finds the most read keys and key patterns of a Redis deployment. It needs no configuration,
// writes nothing and reads no value.
package top

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
)

// ACL is what top's Redis user needs.
const ACL = "~* +info +time +monitor +command +type +pttl +memory|usage +select +cluster|slots +client|setname +subscribe &" + redisconn.StreamChannel

// Period is how much time the live view covers, and how long a report watches unless told otherwise.
const Period = 10 * time.Second

// Top watches one deployment. One goroutine at a time may use it.
type Top struct {
	store    *redisconn.Store
	commands commands
	database int // the only one to count, unless it is 0

	rounds     int
	discovered time.Time
	replicas   map[string][]string // of each primary, as it last said
	refusals   map[string]refusal  // by address
}

// Open connects. It counts the reads of every database, unless the options name one other than 0.
func Open(ctx context.Context, opts redisconn.Options) (*Top, error) {
	store, err := redisconn.Connect(ctx, opts)
	if err != nil {
		return nil, withCure(err)
	}
	t := &Top{store: store, database: opts.Database, discovered: time.Now(), refusals: map[string]refusal{}}
	for _, sh := range store.Shards() {
		t.commands, err = askCommands(ctx, store.Node(sh.Addr))
		if err == nil {
			return t, nil
		}
	}
	store.Close()
	return nil, withCure(err)
}

// Close closes the connections.
func (t *Top) Close() { t.store.Close() }

// For watches for about the given time, and reports. Ending ctx cuts the time short.
func (t *Top) For(ctx context.Context, length time.Duration) (Report, error) {
	const minRounds = 2 // or nothing would get a rate
	var total traffic
	for began := time.Now(); total.rounds < minRounds || time.Since(began) < length; {
		round := t.round(ctx)
		if ctx.Err() != nil {
			break
		}
		if err := hopeless(round, total.rounds == 0); err != nil {
			return Report{}, err
		}
		total.add(round)
	}
	if total.rounds == 0 {
		return Report{}, ctx.Err()
	}
	return t.report(context.WithoutCancel(ctx), total), nil
}

// live hands show a report on the last Period about once a second, until ctx ends.
func (t *Top) live(ctx context.Context, show func(Report)) error {
	var recent []traffic
	for {
		round := t.round(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := hopeless(round, recent == nil); err != nil {
			return err
		}
		recent = append(recent, round)
		recent = recent[max(0, len(recent)-int(Period/time.Second)):]
		var total traffic
		for _, round := range recent {
			total.add(round)
		}
		show(t.report(ctx, total))
	}
}

// hopeless returns an error if no server could be watched from the start. Later on, servers may come back.
func hopeless(round traffic, isFirst bool) error {
	if !isFirst || round.windows > 0 {
		return nil
	}
	var failures []error
	for _, addr := range round.addresses() {
		failures = append(failures, fmt.Errorf("%s: %w", addr, round.servers[addr].failure))
	}
	return errors.Join(failures...)
}
