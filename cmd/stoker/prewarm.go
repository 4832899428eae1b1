package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/status"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
	"github.com/cache-stoker/stoker/prewarm"
)

// written is the report of a command that writes entries.
type written struct {
	Keyspace keyfmt.Label `json:"keyspace"`
	Keys     tally.Counts `json:"keys"`
	Seconds  float64      `json:"seconds"`
	DryRun   bool         `json:"dry_run"`
}

func (c *cli) prewarmCommand() *cobra.Command {
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "prewarm [KEYSPACE...]",
		Short: "Fill the keys that are absent",
		Long: "Fill the keys that are absent, in the named keyspaces or in all that have a prewarm block.\n" +
			"A prewarm that was interrupted in the last ten minutes is resumed.",
		RunE: connected(c, keyspacesWith("prewarm", func(ks *keyspace.Keyspace) bool { return ks.Prewarm != nil }),
			func(ctx context.Context, e *engine.Engine, chosen keyspace.Set) error {
				report := []written{}
				var failures []error
				for _, ks := range chosen {
					j, _ := jobs.New(e.Store, ks, jobs.Prewarm)
					failures = append(failures, c.byHand(ctx, e, j, func(ctx context.Context, a *jobs.Attempt) error {
						w, err := c.prewarm(ctx, e, a, overwrite)
						report = append(report, w)
						return err
					}))
				}
				return errors.Join(append(failures, c.said(report))...)
			}),
	}
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "also refresh the entries that exist")
	return c.writes(c.reports(cmd))
}

func (c *cli) prewarm(ctx context.Context, e *engine.Engine, a *jobs.Attempt, overwrite bool) (written, error) {
	ks, start := a.Job.Keyspace, time.Now()
	if engine.Resume(a, overwrite) {
		fmt.Fprintf(c.stderr, "%s: resuming after %d keys\n", ks.Label, a.Done)
	}
	before := a.Done
	var count func(context.Context) (int64, error)
	if ks.Prewarm == nil || ks.Prewarm.IDs == "" {
		count = e.Source.Table(ks).Count
	}
	meter := startMeter(ctx, c.stderr, string(ks.Label), before, count)
	counts, err := e.Prewarm(ctx, a, overwrite, func(p prewarm.Progress) { meter.show(int64(p.Counts.Total()), int64(p.Total)) })
	meter.stop()

	took := time.Since(start).Seconds()
	if err == nil || counts.Total() > 0 {
		c.say("%s: %s in %s, %.0f keys/s", ks.Label, counts, status.Seconds(took), float64(int64(counts.Total())-before)/took)
	}
	if err == nil && counts[tally.Failed] > 0 {
		err = store.ErrShardDown
	}
	return written{ks.Label, counts, took, c.dryRun}, err
}
