package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	redisShare   = "Redis CPU, %"
	redisTraffic = "MB a second"
	cycleMinutes = "A sweep takes, min"
	aloneShare   = "With no daemon, %"
	leastLead    = "Least time left at a refresh, s"

	// quickStart is the note of a run that waits for the first sweep to end.
	quickStart = ", which shortens only the first sweep"
)

// atRest is a large cache in which nothing comes due, until an app writes some short-lived entries.
func atRest(entries int, ttl time.Duration) func(context.Context, *lab) (plan, error) {
	return func(_ context.Context, l *lab) (plan, error) {
		n, span := l.size(entries), l.span(30*time.Second, time.Second)
		s := settings{query: shop.Computed(n), ttl: ttl, fullDuty: true}
		run := func(ctx context.Context) (figures, error) {
			const quiet = 6 * time.Minute // longer than a run
			if err := shop.Seed(ctx, l.rdb, n, shop.Row, time.Now().Add(quiet), ttl-quiet); err != nil {
				return nil, err
			}
			return l.restFor(ctx, s, span, n)
		}
		above := func(r round) float64 { return r.get(stoker, redisShare) - r.get(stoker, aloneShare) }
		return plan{
			work:       fmt.Sprintf("Tend %s entries with a TTL of %g h, for %s in which none comes due", count(n), ttl.Hours(), seconds(span)),
			columns:    []string{redisShare, aloneShare, redisTraffic, cycleMinutes, leastLead},
			contenders: []contender{{stoker, s.note() + quickStart, run}},
			targets: []target{
				{"Redis CPU above that with no daemon, %", above, report.Under, 0.5},
				{redisTraffic, figureOf(stoker, redisTraffic), report.Under, 0.3},
				{"Peak MB", figureOf(stoker, peakMemory), report.Under, 150},
				{"Least time left when an app's 5 s envelope is refreshed, s", figureOf(stoker, leastLead), report.Above, 0},
			},
		}, nil
	}
}

// idleFor returns Redis's share of a core, in percent, and the bytes a second that it reads and writes, while no app uses it.
func (l *lab) idleFor(ctx context.Context, span time.Duration) (share, traffic float64, err error) {
	start := time.Now()
	before, err := redisconn.ReadInfo(ctx, l.rdb, "cpu", "stats")
	if err != nil {
		return 0, 0, err
	}
	if err := loop.Sleep(ctx, span); err != nil {
		return 0, 0, err
	}
	after, err := redisconn.ReadInfo(ctx, l.rdb, "cpu", "stats")
	took := time.Since(start).Seconds()
	for _, field := range []string{"total_net_input_bytes", "total_net_output_bytes"} {
		traffic += float64(after.Int(field)-before.Int(field)) / took
	}
	return 100 * (redisCPU(after) - redisCPU(before)).Seconds() / took, traffic, err
}

func (l *lab) restFor(ctx context.Context, s settings, span time.Duration, n int) (figures, error) {
	daemon, err := l.startStoker(s, "run")
	if err != nil {
		return nil, err
	}
	cycle, err := l.awaitRest(ctx, daemon, n)
	if err != nil {
		return nil, err
	}
	share, traffic, err := l.idleFor(ctx, span)
	if err != nil {
		return nil, err
	}
	// The span stands for the whole cycle only if, at its pace, a cycle reads every entry.
	cached := n * len(shop.Wrap(shop.Row(1), time.Now()))
	if cycle > 2*time.Minute && traffic*cycle.Seconds() < float64(cached) {
		return nil, fmt.Errorf("at %.0f bytes a second, a sweep of %s would not read all %d", traffic, cycle, cached)
	}
	var lead time.Duration
	u, err := l.meteredUntilStop(ctx, daemon, func() (err error) {
		lead, err = l.writeShortLived(ctx, daemon, n)
		return err
	})
	if err != nil {
		return nil, err
	}
	u.own, _ = daemon.cpu() // it has ended, so that is known
	alone, _, err := l.idleFor(ctx, span/3)
	return u.with(figures{
		redisShare: share, aloneShare: alone, redisTraffic: traffic / 1e6, cycleMinutes: cycle.Minutes(), leastLead: lead.Seconds(),
	}), err
}

// awaitRest waits until the daemon has swept n entries and, unless those are few, has slowed down. It returns its cycle.
func (l *lab) awaitRest(ctx context.Context, daemon *child, n int) (time.Duration, error) {
	st, err := redisconn.Connect(ctx, redisconn.Options{Addresses: []string{l.redis.Addr}})
	if err != nil {
		return 0, err
	}
	defer st.Close()
	const few = 1900
	var sweep *fleet.Sweep
	err = daemon.await(ctx, func() (_ bool, err error) {
		sweep, err = fleet.LastSweep(ctx, st, st.Shards()[0], keyspace.Set{{Label: label}})
		return sweep != nil && (sweep.RestSeconds > 0 || n <= few), err
	})
	if err != nil {
		return 0, err
	}
	if seen := sweep.Keyspaces[label].Envelopes; seen < n {
		return 0, fmt.Errorf("the sweep saw %d of %d entries", seen, n)
	}
	return time.Duration(sweep.RestSeconds * float64(time.Second)), nil
}

// writeShortLived plays an app that writes envelopes with 5 s to live, and returns the least that any had left
// when it was seen to be refreshed.
func (l *lab) writeShortLived(ctx context.Context, daemon *child, n int) (least time.Duration, err error) {
	const writes, life = 10, 5 * time.Second
	least = life
	for i := range writes {
		id, expiry := 1+i*(n/writes), time.Now().Add(life).Truncate(time.Second)
		if err := l.rdb.Set(ctx, shop.Key(id), shop.Wrap(shop.Outdated(id), expiry), 0).Err(); err != nil {
			return 0, err
		}
		err := daemon.await(ctx, func() (bool, error) {
			entry, err := l.rdb.Get(ctx, shop.Key(id)).Result()
			renewed, _ := shop.Expiry(entry)
			return entry == shop.Wrap(shop.Row(id), renewed), err
		})
		if err != nil {
			return 0, err
		}
		least = min(least, time.Until(expiry))
	}
	return least, nil
}
