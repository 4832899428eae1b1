package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/timing"
	"github.com/cache-stoker/stoker/internal/worker/restore"
	"github.com/cache-stoker/stoker/scanner"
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

// listenForWrites has the scanner hear of a shard's writes, and calls tried once it does or has failed to. It reports
// no failure as a problem: the sweeps then do without, and meet any fault of the shard.
func (e *Engine) listenForWrites(ctx context.Context, log hclog.Logger, sh redisconn.Shard, tried func()) {
	defer tried()
	busy := timing.Backoff{First: 2 * time.Second, Longest: longestDeaf}
	var logDenial sync.Once
	keepListening(ctx, log, e.scanner.Heard, func(ctx context.Context, _ keyspace.Set) (time.Duration, error) {
		defer tried()
		start := time.Now()
		switch err := e.scanner.Listen(ctx, sh, tried); {
		case errors.Is(err, redisconn.ErrNoTracking):
			logDenial.Do(func() {
				log.Info("the apps' writes cannot be heard, so sweeps slow down less; allow HELLO and CLIENT TRACKING", "error", err)
			})
			return longestDeaf, nil
		case errors.Is(err, redisconn.ErrUnsafeFeed):
			logDenial.Do(func() { log.Info("not listening for the apps' writes, so sweeps slow down less", "because", err) })
			return deniedWait, nil
		case errors.Is(err, scanner.ErrBusy):
			if time.Since(start) > time.Minute {
				busy.Reset()
			}
			log.Debug("sweeping in place of listening", "because", err)
			return busy.Fail(time.Now()), nil
		default:
			return loop.Tick, nil
		}
	})
}

// listenForDeletes hands the keys that go from some keyspaces on a shard to the refresher.
func (e *Engine) listenForDeletes(ctx context.Context, log hclog.Logger, sh redisconn.Shard, wanted func() keyspace.Set, opts restore.Options) {
	opts.Store, opts.Submit = e.Store, e.refresher.Submit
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
		default:
			return 0, err
		}
	})
}
