//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// leases returns those of the keys that a daemon holds.
func (w *world) leases(d *daemon, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !strings.HasSuffix(lease.Holder(w.app.rdb.GetRange(w.ctx, key, 0, -1).Val()), fmt.Sprint(":", d.PID()))
	})
}

func (w *world) shardLeases() (keys []string) {
	for _, sh := range w.store.Shards() {
		keys = append(keys, fleet.GroupOf(keyspace.Set{w.product, w.stock}).ShardLease(sh))
	}
	return keys
}

// join starts a second daemon, and waits until the two have shared the primaries.
func (w *world) join(first *daemon) *daemon {
	second, keys := w.run(), w.shardLeases()
	second.Await("connected")
	await(w.t, func() error {
		a, b := len(w.leases(first, keys)), len(w.leases(second, keys))
		return expect(a+b == len(keys) && a-b == 1, "the daemons have %d and %d of %d primaries", a, b, len(keys))
	})
	return second
}

func TestTakeover(t *testing.T) {
	each(t, map[string]syscall.Signal{"after a crash": syscall.SIGKILL, "after a clean stop": syscall.SIGTERM}, func(t *testing.T, signal syscall.Signal) {
		w, first := start(t, setup{topology: redisconn.Cluster, restore: true})
		second := w.join(first)
		await(t, w.refreshes(canaries))
		keys := append(w.shardLeases(), fleet.LeaderLease(w.product.Label), fleet.LeaderLease(w.stock.Label))

		kept := w.app.excuseWrites() // a crash may part a restore from its second read
		first.Signal(signal)
		first.Wait()
		kept()
		for _, key := range w.leases(first, keys) {
			if ttl := w.app.rdb.PTTL(w.ctx, key).Val(); signal == syscall.SIGTERM || ttl == -1 || ttl > lease.TTL {
				t.Errorf("%s is left, with a TTL of %s", key, ttl)
			}
		}
		w.check()
		if held := w.leases(second, keys); len(held) != len(keys) {
			t.Errorf("the other daemon has only %q", held)
		}
	})
}

// A daemon is frozen with its last step already sent. That step arrives after another daemon has taken
// over and published a filter of its own.
func TestFrozenDaemonPublishesNothing(t *testing.T) {
	t.Parallel()
	w, first := start(t, setup{proxied: true})
	second := w.join(first)
	held := w.rebuildUntil(first.redis.holdRequest(publishStep))
	first.Signal(syscall.SIGSTOP)
	second.Await("bloom", "done")
	await(t, w.jobsAreDone)

	published := func() string {
		r, err := w.job(jobs.Bloom).Load(w.ctx)
		testenv.Must(t, err)
		return fmt.Sprint(r.Last.Runner, r.Last.Began, r.Unfinished, w.app.rdb.HGet(w.ctx, filter.InfoKey(w.product.Label), "build").Val())
	}
	before := published()
	held.release()
	first.Signal(syscall.SIGCONT)
	first.Await("lost a lease")
	w.check()
	if after := published(); after != before {
		t.Errorf("the filter was %s, and is %s", before, after)
	}
}

func TestCronSlotRunsOnceInAFleet(t *testing.T) {
	t.Parallel()
	const period = 3 * time.Second
	began := time.Now()
	w, first := start(t, setup{prewarm: fmt.Sprintf(`cron = "@every %s"`, period)})
	second := w.join(first)
	runs := func(d *daemon) int { return d.Logged("prewarm: done", "its schedule") }
	before := runs(first)
	await(t, func() error { return expect(runs(first) >= before+4, "too few slots have run") })
	first.Stop()
	await(t, func() error { return expect(runs(second) >= 2, "too few slots have run since the handover") })
	if n, slots := runs(first)+runs(second), int(time.Since(began)/period)+1; n > slots {
		t.Errorf("%d runs in %d slots", n, slots)
	}
}

func TestCronSlotMissedRunsOnceLate(t *testing.T) {
	t.Parallel()
	w, first := start(t, setup{})
	first.Stop()
	slot := w.now().Add(time.Second).UTC()
	w.prewarm = fmt.Sprintf(`cron = "CRON_TZ=UTC %d %d %d * * *"`, slot.Second(), slot.Minute(), slot.Hour())
	endure(2 * time.Second)
	a, b := w.run(), w.run()
	runs := func(parts ...string) int { return a.Logged(parts...) + b.Logged(parts...) }
	await(t, func() error { return expect(runs("prewarm: done", "its schedule") > 0, "the slot has not run") })
	w.check()
	if n := runs("prewarm: done"); n != 1 {
		t.Errorf("%d runs, want 1", n)
	}
}

// The same work is given to one daemon and then to two: a prewarm, a filter, and every entry overdue.
// They are paused until they have found it all, or the size of batches would depend on the machine.
func TestTwoDaemonsQueryNoMoreThanOne(t *testing.T) {
	each(t, topologies, func(t *testing.T, topology redisconn.Topology) {
		w := newWorld(t, setup{topology: topology, rows: 15_000, rate: 100, duty: 1})
		first := w.run()
		await(t, w.jobsAreDone)
		one := w.queriesForAllWork()
		second := w.join(first)
		await(t, w.refreshes(canaries)) // a daemon's first load also asks for the columns, as the first one's has
		two := w.queriesForAllWork()
		t.Logf("one daemon sent %d queries for rows, and two sent %d", one, two)
		// The second daemon loads the rows of its own few samples. To repeat even the prewarm would take 15 queries.
		const samples = 8
		if float64(two-samples) > 1.05*float64(one) {
			t.Error("that is over 1.05 times as many")
		}
		// The number of the filter's queries follows the clock. They must all come from one daemon.
		if ids := second.queries.matching("^SELECT (`?id|COUNT)"); len(ids) > 0 && first.Logged("lost a lease") == 0 {
			t.Errorf("the second daemon also sent %s", ids[0].text)
		}
	})
}

// queriesForAllWork counts the queries for rows, in a round in which no timeout had work done again.
func (w *world) queriesForAllWork() (queries int) {
	sum := func(of func(*daemon) int) (n int) {
		for _, d := range w.daemons {
			n += of(d)
		}
		return n
	}
	sent := func(d *daemon) int { return len(d.queries.matching(`^SELECT \*`)) }
	troubles := func(d *daemon) int {
		return d.Logged("refresh: failing") + d.Logged("prewarm: failing") + d.Logged("lost a lease")
	}
	await(w.t, func() error {
		before, troubled := sum(sent), sum(troubles)
		w.doAllWork(w.daemons)
		queries = sum(sent) - before
		return expect(sum(troubles) == troubled, "work keeps failing")
	})
	return queries
}

func (w *world) doAllWork(daemons []*daemon) {
	pauses := make([]int, len(daemons))
	for i, d := range daemons {
		pauses[i] = d.Logged("is paused")
	}
	w.command("pause")
	for i, d := range daemons {
		await(w.t, func() error { return expect(d.Logged("is paused") > pauses[i], "a daemon has not paused") })
	}
	pipe := w.app.rdb.Pipeline()
	for id := 1; id <= w.rows; id++ {
		pipe.Set(w.ctx, productKey(id), w.product.Format.Wrap(row(id, 0), time.Unix(1, 0)), 0)
	}
	_, err := pipe.Exec(w.ctx)
	testenv.Must(w.t, err)
	planted := w.now()
	for _, sh := range w.store.Shards() {
		await(w.t, func() error {
			sweep, err := fleet.LastSweep(w.ctx, w.store, sh, keyspace.Set{w.product})
			return cmp.Or(err, expect(sweep != nil && sweep.Ended.Sub(planted).Seconds() > sweep.Seconds, "%s has not been swept", sh.Addr))
		})
	}
	w.request(jobs.Prewarm)
	w.request(jobs.Bloom)
	w.command("resume")
	await(w.t, w.entriesMatchRows)
	await(w.t, w.jobsAreDone)
}
