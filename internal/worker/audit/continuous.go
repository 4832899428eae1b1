package audit

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/timing"
)

// Subject is one keyspace under the continuous audit.
type Subject struct {
	Keyspace *keyspace.Keyspace
	Source   source.Source // of its values, if Stoker has one
	Gate     func() judge.Gate
	// Rows returns what tells which of its ids have rows, or nil. It is for a keyspace that only deletes.
	Rows func(context.Context) source.Source
	// Settings is a digest of what decides its values.
	Settings string
	// Explains reports whether the follower still has work that could put right an entry which was wrong at some time.
	// It is nil unless the keyspace is followed.
	Explains func(ctx context.Context, wrongAt time.Time) (bool, error)
}

// Continuous is the audit that never stops. It rides on the sweeps, which read every entry anyway. It is safe for concurrent use.
type Continuous struct {
	Store    *redisconn.Store
	Log      hclog.Logger
	Subjects []Subject
	Submit   intent.Submit
	// Hurry has a shard swept at full pace.
	Hurry func(redisconn.Shard)
	// DryRun saves no record.
	DryRun bool

	usage  usage
	shares sync.Map // by a source's budget
	shards sync.Map // by a shard's tag, its stripes by keyspace
}

func (c *Continuous) stripesOf(sh redisconn.Shard) map[*keyspace.Keyspace]*stripe {
	stored, _ := c.shards.Load(sh.Tag)
	stripes, _ := stored.(map[*keyspace.Keyspace]*stripe)
	return stripes
}

// Start audits a shard until stop is called or ctx ends. It returns once the audit is ready for the shard's first sweep.
func (c *Continuous) Start(ctx context.Context, sh redisconn.Shard) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running, ready sync.WaitGroup
	stripes := map[*keyspace.Keyspace]*stripe{}
	for _, s := range c.Subjects {
		p := c.newPasses(s, sh)
		stripes[s.Keyspace] = p.stripe
		ready.Add(1)
		p.ready = sync.OnceFunc(ready.Done)
		running.Go(func() {
			defer p.stripe.want(0, 0)
			loop.Run(ctx, p.log, followedEvery, p.next)
		})
	}
	c.usage.stripes.Add(int64(len(stripes)))
	c.shards.Store(sh.Tag, stripes)
	ready.Wait()
	return func() {
		cancel()
		running.Wait()
		c.shards.Delete(sh.Tag)
		c.usage.stripes.Add(-int64(len(stripes)))
	}
}

// Ride runs a sweep, which is to pass each entry that it reads to Read.
func (c *Continuous) Ride(sh redisconn.Shard, sweep func() error) error {
	stripes := c.stripesOf(sh)
	for _, s := range stripes {
		s.sweepBegins()
	}
	err := sweep()
	for _, s := range stripes {
		s.sweepEnded(err == nil)
	}
	return err
}

// AwaitReady gives the audit a few seconds to finish with a long sweep. The next would otherwise begin at once, and the
// next pass would take two.
func (c *Continuous) AwaitReady(ctx context.Context, sh redisconn.Shard) {
	ctx, cancel := context.WithTimeout(ctx, followedGrace+2*time.Second)
	defer cancel()
	for _, s := range c.stripesOf(sh) {
		for s.finishing.Load() && loop.Sleep(ctx, loop.Tick/20) == nil {
		}
	}
}

// Read returns what takes the entries of a keyspace that a sweep reads on a shard. That never waits.
func (c *Continuous) Read(sh redisconn.Shard, ks *keyspace.Keyspace) func(key string, e entries.Entry) {
	if s := c.stripesOf(sh)[ks]; s != nil {
		return s.offer
	}
	return func(string, entries.Entry) {}
}

// The share of a source's budget that audits at rest take together: of its queries or requests, and of one connection's time.
const (
	shareOfRate = 0.02
	shareOfTime = 0.01
	// usualRate stands in for the limit of a source that has none.
	usualRate = 200
)

// share gives the audits of one source their turns.
type share struct {
	turn chan struct{} // holds a token while some audit loads
	next time.Time     // guarded by the turn
}

func (c *Continuous) shareOf(b *budget.Budget) *share {
	stored, _ := c.shares.LoadOrStore(b, &share{turn: make(chan struct{}, 1)})
	return stored.(*share)
}

// do waits for a turn, and for the rest that earlier work has called for. work returns the rest that it calls for.
func (s *share) do(ctx context.Context, work func() time.Duration) error {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-s.turn }()
	if err := loop.Sleep(ctx, time.Until(s.next)); err != nil {
		return err
	}
	began := time.Now()
	s.next = timing.Later(s.next, began).Add(work())
	return nil
}

// restAfter returns how long one load keeps the audits of its source within their share.
func (o *Options) restAfter(rows int, took time.Duration) time.Duration {
	each := func(perSecond float64) time.Duration {
		if perSecond <= 0 {
			perSecond = usualRate
		}
		return time.Duration(float64(time.Second) / (shareOfRate * perSecond))
	}
	if l := o.Keyspace.Loader; l != nil && !o.RowsOnly {
		return time.Duration(max(rows, 1)) * each(l.MaxRequestsPerSecond)
	}
	const longest = time.Minute // so that one stall of the server is not repaid a hundredfold
	return max(each(o.Source.Budget().State().QueriesPerSecond), min(time.Duration(float64(took)/shareOfTime), longest))
}
