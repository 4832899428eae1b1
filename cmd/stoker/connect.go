package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/daemon"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/lease"
	"github.com/cache-stoker/stoker/internal/terminal"
	"github.com/cache-stoker/stoker/refresher"
)

// connected returns a command's body. It loads the configuration and has choose interpret the arguments
// before it connects, so that a mistake in either is told even when Redis is down.
func connected[T any](c *cli, choose func(*config.Config, []string) (T, error), body func(context.Context, *engine.Engine, T) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(c.configPath)
		if err != nil {
			return err
		}
		chosen, err := choose(cfg, args)
		if err != nil {
			return err
		}
		log := daemon.NewLogger(cfg.Log, c.stderr)
		e, err := engine.Open(cmd.Context(), cfg, engine.Options{Refresher: refresher.Options{Log: log, DryRun: c.dryRun}})
		if err != nil {
			return err
		}
		defer e.Close()
		return body(cmd.Context(), e, chosen)
	}
}

// byHand runs a job now, after any run that is under way. A pause does not stop it.
func (c *cli) byHand(ctx context.Context, e *engine.Engine, j jobs.Job, work func(context.Context, *jobs.Attempt) error) (err error) {
	var l *lease.Lease
	if !c.dryRun {
		ctx, l, err = lease.Await(ctx, e.Store.Client, j.LeaseKey(), lease.Owner(), func(holder string) {
			fmt.Fprintf(c.stderr, "%s: waiting for %s, which holds the %s lease\n", j.Keyspace.Label, terminal.Word(holder), j.Kind)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", j.Keyspace.Label, err)
		}
		defer l.Release()
		defer e.Lookups.Share(ctx)() // or the job would show as the apps' misses
	}
	a, err := j.Begin(ctx, l, "by hand")
	if err == nil {
		err = work(ctx, a)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", j.Keyspace.Label, err)
	}
	return nil
}
