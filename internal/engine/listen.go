package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/timing"
	"github.com/cache-stoker/stoker/internal/worker/restore"
)

const (
	// deniedWait is how long to wait before asking again for a connection that was denied.
	deniedWait = time.Minute
	// longestDeaf is the longest wait before the scanner tries again to hear of writes. Each refusal adds to
	// Redis's ACL log, and each success costs a sweep at full pace.
	longestDeaf = 10 * time.Minute
)

// keepListening keeps a listener on a shard's feed until ctx ends, for as long as there are keyspaces to hear, and
// starts it anew when they change. listen returns when the listener ends, with the wait before the next.
func keepListening(ctx context.Context, log hclog.Logger, wanted func() keyspace.Set, listen func(context.Context, keyspace.Set) (time.Duration, error)) {
	for ctx.Err() == nil {
		keyspaces := wanted()
		stop := loop.Background(ctx, func(ctx context.Context) {
			if len(keyspaces) > 0 {
				loop.Run(ctx, log, loop.Tick, func(ctx context.Context) (time.Duration, error) { return listen(ctx, keyspaces) })
			}
		})
		for loop.Sleep(ctx, loop.Tick/4) == nil && slices.Equal(keyspaces, wanted()) {
		}
		stop()
	}
}

// listenWhereCheap is keepListening for a listener that Stoker can do without, at some loss. It reports no failure as a
// problem: the shard's probe meets any fault there.
func listenWhereCheap(ctx context.Context, log hclog.Logger, loss string, wanted func() keyspace.Set, listen func(context.Context, keyspace.Set) error) {
	busy := timing.Backoff{First: 2 * time.Second, Longest: longestDeaf}
	var logDenial sync.Once
	keepListening(ctx, log, wanted, func(ctx context.Context, keyspaces keyspace.Set) (time.Duration, error) {
		start := time.Now()
		switch err := listen(ctx, keyspaces); {
		case errors.Is(err, redisconn.ErrNoTracking):
			logDenial.Do(func() {
				log.Info("the apps' writes cannot be heard, so "+loss+"; allow HELLO and CLIENT TRACKING", "error", err)
			})
			return longestDeaf, nil
		case errors.Is(err, redisconn.ErrUnsafeFeed):
			logDenial.Do(func() { log.Info("not listening for the apps' writes, so "+loss, "because", err) })
			return deniedWait, nil
		case errors.Is(err, redisconn.ErrBusy):
			if time.Since(start) > time.Minute {
				busy.Reset()
			}
			log.Debug("not listening for a while", "because", err)
			return busy.Fail(time.Now()), nil
		default:
			return loop.Tick, nil
		}
	})
}

// listenForWrites has the scanner hear of a shard's writes, and calls tried once it does or has failed to.
func (e *Engine) listenForWrites(ctx context.Context, log hclog.Logger, sh redisconn.Shard, tried func()) {
	defer tried()
	listenWhereCheap(ctx, log, "sweeps slow down less", e.scanner.Heard, func(ctx context.Context, _ keyspace.Set) error {
		defer tried()
		return e.scanner.Listen(ctx, sh, tried)
	})
}

// listenForLateWrites tells the followers that run in this instance of a shard's writes.
func (e *Engine) listenForLateWrites(ctx context.Context, log hclog.Logger, sh redisconn.Shard) {
	// More are a bulk update's own, and hearing them would only slow it down.
	const perSecond, atOnce = 10_000, 20_000
	wanted := func() (all keyspace.Set) {
		for _, src := range e.Config.Followed() {
			for _, f := range e.followers[src.Name] {
				all = append(all, f.Listens()...)
			}
		}
		return all
	}
	listenWhereCheap(ctx, log, "a slow reader's old row waits for a recheck or the audit", wanted, func(ctx context.Context, keyspaces keyspace.Set) error {
		return e.Store.Listen(ctx, sh, redisconn.Listener{
			Keyspaces: keyspaces, Limit: rate.NewLimiter(perSecond, atOnce), Began: func() {},
			Heard: func(key string) {
				if ks, _ := keyspaces.Owner(key); ks != nil {
					for _, f := range e.followers[ks.Source] {
						f.Written(ks, key)
					}
				}
			},
		})
	})
}

// listenForDeletes hands the keys that go from some keyspaces on a shard to the refresher.
func (e *Engine) listenForDeletes(ctx context.Context, log hclog.Logger, sh redisconn.Shard, wanted func() keyspace.Set, opts restore.Options) {
	opts.Store, opts.Submit = e.Store, e.refresher.Submit
	// A listener returns only when it fails, so the loop around it would never hear of its recovery.
	trouble := loop.Trouble{Log: log}
	defer trouble.Forget()
	opts.Began = func() { trouble.Note(nil) }
	keepListening(ctx, log, wanted, func(ctx context.Context, keyspaces keyspace.Set) (time.Duration, error) {
		opts.Keyspaces = keyspaces
		switch err := restore.Watch(ctx, sh, opts); {
		case errors.Is(err, redisconn.ErrUnsafeFeed): // only of hot keys, which the poll finds a moment later
			log.Debug("not listening for deletes", "because", err)
			return deniedWait, nil
		case errors.Is(err, redisconn.ErrNoTracking):
			health.Warn(e.Log.Named("restore"), 2*deniedWait,
				"deletes cannot be heard, so hot keys are only polled and other keys wait for a prewarm; allow HELLO and CLIENT TRACKING", "error", err)
			return deniedWait, nil
		case ctx.Err() != nil:
			return 0, nil
		default:
			trouble.Note(err)
			return loop.Tick / 2, nil
		}
	})
}
