package daemon

import (
	"context"
	"sync"
)

// unready says why this instance cannot yet, or can no longer, take another's place.
//
// A rolling update stops an old instance once a new one is ready, so one with a wrong address or password
// must never be. A later outage changes nothing: it hits every instance alike, and /healthz reports it.
func (d *Daemon) unready() []string {
	switch {
	case d.stopping.Load():
		return []string{"stopping"}
	case d.loggedIn.Load():
		return nil
	case d.current.Load() == nil:
		return []string{"connecting to Redis"}
	default:
		return []string{"starting work, and logging in to the database"}
	}
}

// logIn keeps trying until each database has let this process in once. The work does not wait for it.
func (g *generation) logIn(ctx context.Context) {
	if g.daemon.loggedIn.Load() { // a reload has had its own trial
		return
	}
	var wg sync.WaitGroup
	for _, src := range g.Config.Sources() {
		log := g.Log.Named("login").With("source", src.Block())
		logIn := func(ctx context.Context) error { return g.LogIn(ctx, src.Name) }
		wg.Go(func() { g.daemon.retry(ctx, log, src.Block(), logIn) })
	}
	wg.Wait()
	if ctx.Err() == nil {
		g.daemon.loggedIn.Store(true)
	}
}
