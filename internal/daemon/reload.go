package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// trialTimeout bounds the trial of one configuration. Two trials and a drain fit in systemd's default of 90 s.
const trialTimeout = 15 * time.Second

// successor loads the configuration that is to replace another. It refuses one with a fault that the old
// one does not have, so a wrong address, password or query stops no work, while an outage stops no reload.
func (d *Daemon) successor(ctx context.Context, old *config.Config) (*config.Config, error) {
	next, err := d.opts.Load()
	if err != nil {
		return nil, err
	}
	faults := d.trial(ctx, next)
	if len(faults) == 0 {
		return next, ctx.Err()
	}
	before := d.trial(ctx, old)
	for _, f := range faults {
		if !slices.ContainsFunc(before, func(known engine.Fault) bool { return known.Part == f.Part }) {
			return nil, f.Err
		}
	}
	return next, ctx.Err()
}

// trial tries each part of a configuration by itself, so that one fault hides no other.
func (d *Daemon) trial(ctx context.Context, cfg *config.Config) (faults []engine.Fault) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	paused, faults, err := tryRedis(ctx, cfg)
	if err != nil {
		faults = append(faults, engine.Fault{Part: "redis", Err: err})
		last := d.last.Load()
		paused = last != nil && last.Paused()
	}
	found := make([][]engine.Fault, len(cfg.Sources()))
	var wg sync.WaitGroup
	for i, src := range cfg.Sources() { // side by side, so that one that is down takes no other's time
		wg.Go(func() { found[i] = engine.TrySource(ctx, cfg, src, paused) })
	}
	wg.Wait()
	return append(faults, slices.Concat(found...)...)
}

func tryRedis(ctx context.Context, cfg *config.Config) (paused bool, faults []engine.Fault, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout/2) // the rest is for the sources
	defer cancel()
	store, err := redisconn.Connect(ctx, cfg.Redis)
	if err != nil {
		return false, nil, err
	}
	defer store.Close()
	pause, err := fleet.Paused(ctx, store)
	if err != nil {
		return false, nil, fmt.Errorf("redis: %w", err)
	}
	signals := idle.NewReader(store)
	for _, ks := range cfg.Keyspaces {
		err := signals.Refusal(ctx, ks, store.Shards()...)
		if err != nil {
			part := "keyspace " + string(ks.Label) + ": stop_after_idle"
			faults = append(faults, engine.Fault{Part: part, Err: fmt.Errorf("%s: %w", part, err)})
		}
	}
	return pause != nil, faults, nil
}
