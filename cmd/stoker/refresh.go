package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
)

func (c *cli) refreshCommand() *cobra.Command {
	return c.writes(c.reports(&cobra.Command{
		Use:   "refresh KEY...",
		Short: "Load keys now, whether they are due, fresh or absent",
		Long: "Load keys now, whether they are due, fresh or absent.\n" +
			"It exits with 1 if any key was passed over, such as one whose lock someone else holds.",
		Args: cobra.MinimumNArgs(1),
		RunE: connected(c, ownedKeys, func(ctx context.Context, e *engine.Engine, groups []keysOf) error {
			var report []written
			var failure error
			passedOver := 0
			for _, g := range groups {
				e.Expect(g.ks)
			}
			eachJob(groups, func(g keysOf) (written, error) {
				start := time.Now()
				counts, err := e.Refresh(ctx, g.ks, g.keys)
				return written{g.ks.Label, counts, time.Since(start).Seconds(), c.dryRun}, err
			}, func(g keysOf, w written, err error) {
				counts := w.Keys
				if err != nil {
					failure = errors.Join(failure, fmt.Errorf("%s: %w", g.ks.Label, err))
				}
				report = append(report, w)
				c.say("%s: %s", g.ks.Label, counts)
				passedOver += counts[outcome.Locked] + counts[outcome.StuckLock] + counts[outcome.ForeignID] + counts[outcome.Unfit] + counts[outcome.Unreadable] + counts[outcome.Held]
			})
			failure = errors.Join(failure, c.said(report))
			if failure == nil && passedOver > 0 {
				return errFound
			}
			return failure
		}),
	}))
}
