// Package hitrate works out the apps' hit rate. Redis counts every client's hits and misses together, and
// a sweep alone can outnumber the apps, so Stoker's own are taken off. Redis's count of calls gives nearly
// all of them, and the daemons and jobs add the corrections that only a reply can show.
package hitrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// Counts is a number of lookups, as keyspace_hits and keyspace_misses count them.
type Counts struct{ Hits, Misses int64 }

// Plus returns the sum of two counts.
func (c Counts) Plus(d Counts) Counts { return Counts{c.Hits + d.Hits, c.Misses + d.Misses} }

// Own counts one process's corrections on each shard.
type Own struct {
	store atomic.Pointer[redisconn.Store]

	sharing  sync.Mutex // so that a total never lacks what another call has taken from unshared
	mu       sync.Mutex
	unshared map[redisconn.Shard]Counts
}

// Attach starts the counting, once the store that calls Count is connected.
func (o *Own) Attach(s *redisconn.Store) {
	o.unshared = map[redisconn.Shard]Counts{}
	o.store.Store(s)
}

// Count takes the replies of one exchange.
func (o *Own) Count(_ context.Context, cmds []redis.Cmder) {
	s := o.store.Load()
	if s == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	var previous redis.Cmder
	for _, cmd := range cmds {
		key, n := correction(cmd, previous)
		if n != (Counts{}) {
			sh := s.ShardOf(key)
			o.unshared[sh] = o.unshared[sh].Plus(n)
		}
		previous = cmd
	}
}

// share adds what was counted on a shard to all processes' total, and returns that.
func (o *Own) share(ctx context.Context, sh redisconn.Shard) (Counts, error) {
	o.sharing.Lock()
	defer o.sharing.Unlock()
	o.mu.Lock()
	n := o.unshared[sh]
	o.mu.Unlock()

	key, pipe := sh.Key("lookups"), o.store.Load().Client.Pipeline()
	hits := redisconn.Bookkeep(ctx, pipe, "HINCRBY", key, "extra_hits", n.Hits)
	misses := redisconn.Bookkeep(ctx, pipe, "HINCRBY", key, "misses", n.Misses)
	pipe.PExpire(ctx, key, time.Hour)
	if _, err := pipe.Exec(ctx); err != nil {
		return Counts{}, fmt.Errorf("recording our own lookups on %s: %w", sh.Addr, err)
	}
	o.mu.Lock() // only now, since what is lost on the way would pass for the apps' misses
	o.unshared[sh] = o.unshared[sh].Plus(Counts{-n.Hits, -n.Misses})
	o.mu.Unlock()
	n.Hits, _ = hits.Int64() // HINCRBY answers with an integer
	n.Misses, _ = misses.Int64()
	return n, nil
}

// Share tells the other processes of this one's corrections, twice a second until stop is called and once
// more then.
func (o *Own) Share(ctx context.Context) (stop func()) {
	const every = time.Second / 2
	return loop.Background(context.WithoutCancel(ctx), func(running context.Context) {
		for s, last := o.store.Load(), false; !last; {
			last = loop.Sleep(running, every) != nil
			ctx, cancel := context.WithTimeout(context.WithoutCancel(running), every)
			for _, sh := range s.Shards() {
				_, _ = o.share(ctx, sh) // a shard that is down fails at once
			}
			cancel()
		}
	})
}

// Meter follows the apps' lookups on one shard. It is for one goroutine.
type Meter struct {
	own   *Own
	shard redisconn.Shard
	reads []string // the commands with which an app would read its entries

	primed bool
	all    int64  // every client's lookups at the last reading
	shared Counts // the corrections then
	calls  int64  // of reads then
	apps   Counts // the apps' lookups that have been reported
}

// Meter returns a Meter whose first reading is zero. The keyspaces say how the apps store their entries.
func (o *Own) Meter(sh redisconn.Shard, keyspaces keyspace.Set) *Meter {
	m := &Meter{own: o, shard: sh, reads: appsReads}
	notStrings := func(ks *keyspace.Keyspace) bool {
		return ks.Format.Storage == codec.Hash || ks.Format.Storage == codec.AnyType
	}
	if slices.ContainsFunc(keyspaces, notStrings) {
		m.reads = slices.Concat(appsReads, sharedReads)
	}
	return m
}

func callsOf(info redisconn.Info, commands []string) (sum int64) {
	for _, command := range commands {
		calls, _ := strconv.ParseInt(info.Part("cmdstat_"+command, "calls"), 10, 64)
		sum += calls
	}
	return sum
}

// Read returns the apps' lookups since the last reading.
func (m *Meter) Read(ctx context.Context) (news Counts, err error) {
	info, infoErr := redisconn.ReadInfo(ctx, m.own.store.Load().Node(m.shard.Addr), "stats", "commandstats")
	shared, shareErr := m.own.share(ctx, m.shard)
	err = cmp.Or(infoErr, shareErr)
	hits, misses := info.Int("keyspace_hits"), info.Int("keyspace_misses")
	apps := Counts{hits - shared.Hits - callsOf(info, stokersReads), misses - shared.Misses}
	// If no app has read an entry, what is left over is Stoker's: a command such as status tells nobody of its lookups.
	calls := callsOf(info, m.reads)

	// Either count starts again after a restart, a flush or CONFIG RESETSTAT. A server that does not count
	// calls has no hit rate to give.
	goesOn := m.primed && err == nil && hits+misses >= m.all && shared.Misses >= m.shared.Misses
	if goesOn && calls > m.calls {
		// Hits cannot fall. If they seem to, some of stokersReads missed where no reply shows it, as in a script.
		missed := max(m.apps.Hits-apps.Hits, 0)
		m.apps = m.apps.Plus(Counts{-missed, missed})
		news = Counts{advance(&m.apps.Hits, apps.Hits), advance(&m.apps.Misses, apps.Misses)}
	} else {
		m.apps = apps
	}
	m.primed, m.all, m.shared, m.calls = err == nil, hits+misses, shared, calls
	return news, err
}

// advance returns how far a count has passed what was reported. A correction can come a reading after its
// lookups, so the count may be behind. A little of that is forgiven each time, or the error in the
// guess at bookkeeping would pile up on an idle cache.
func advance(reported *int64, count int64) int64 {
	const forgiven = 5
	news := max(count-*reported, 0)
	*reported = max(count, *reported-forgiven)
	return news
}
