package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/prewarm"
)

// written is the report of a command that writes entries.
type written struct {
	Keyspace keyspace.Label `json:"keyspace"`
	Keys     outcome.Counts `json:"keys"`
	Seconds  float64        `json:"seconds"`
	DryRun   bool           `json:"dry_run"`
}

func (c *cli) prewarmCommand() *cobra.Command {
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "prewarm [KEYSPACE...]",
		Short: "Fill the keys that are absent",
		Long: "Fill the keys that are absent, in the named keyspaces or in all that have a prewarm block.\n" +
			"A prewarm that was interrupted in the last ten minutes is resumed.",
		RunE: connected(c, able(keyspacesWith("prewarm", func(ks *keyspace.Keyspace) bool { return ks.Prewarm != nil }), needIDs),
			func(ctx context.Context, e *engine.Engine, chosen keyspace.Set) error {
				report := []written{}
				var failures []error
				e.Expect(chosen...)
				progress := c.stderr
				if jobsAtOnce(len(chosen)) > 1 {
					progress = struct{ io.Writer }{progress} // which is no terminal, so it gets lines in place of a bar
				}
				eachJob(chosen, func(ks *keyspace.Keyspace) (prewarmed, error) {
					return c.prewarm(ctx, e, ks, overwrite, progress)
				}, func(ks *keyspace.Keyspace, r prewarmed, err error) {
					failures = append(failures, err)
					if r.summary != "" {
						c.say("%s: %s", ks.Label, r.summary)
					}
					if r.Reason != "" {
						report = append(report, written{ks.Label, r.Keys, r.Took.Seconds(), c.dryRun})
					}
				})
				return errors.Join(append(failures, c.said(report))...)
			}),
	}
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "also refresh the entries that exist")
	return c.writes(c.reports(cmd))
}

type prewarmed struct {
	engine.Result
	summary string // "" if there is nothing to say
}

func (c *cli) prewarm(ctx context.Context, e *engine.Engine, ks *keyspace.Keyspace, overwrite bool, progress io.Writer) (r prewarmed, err error) {
	var count func(context.Context) (int64, error)
	if ks.Query != "" && (ks.Prewarm == nil || ks.Prewarm.IDs == "") {
		count = e.Lister(ks).Count
	}
	var m *meter
	job := engine.Prewarm{
		Overwrite: overwrite,
		Started: func(done int64) {
			if done > 0 {
				fmt.Fprintf(c.stderr, "%s: resuming after %d keys\n", ks.Label, done)
			}
			m = startMeter(ctx, progress, string(ks.Label), done, count)
		},
		Progress: func(p prewarm.Progress) { m.show(int64(p.Counts.Total()), int64(p.Total)) },
	}
	r.Result, err = c.runJob(ctx, e, engine.Request{Keyspace: ks, Job: job})
	if m == nil {
		return r, err
	}
	m.stop()

	if took := r.Took.Seconds(); err == nil || r.Keys.Total() > 0 {
		r.summary = fmt.Sprintf("%s in %s, %.0f keys/s", r.Keys, display.Seconds(took), float64(int64(r.Keys.Total())-m.before)/took)
	}
	if err == nil && r.Keys[outcome.Failed] > 0 {
		err = fmt.Errorf("%s: %w", ks.Label, redisconn.ErrShardDown)
	}
	return r, err
}
