package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/cli/human"
	"github.com/cache-stoker/stoker/internal/cli/terminal"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

func (c *cli) hotCommand() *cobra.Command {
	return group("hot", "List, pin or unpin hot keys", c.hotListCommand(), c.hotPinCommand(), c.hotUnpinCommand())
}

func (c *cli) hotListCommand() *cobra.Command {
	return c.reports(&cobra.Command{
		Use:   "list [KEYSPACE...]",
		Short: "List the hot keys, most read first",
		RunE: connected(c, namedKeyspaces, func(ctx context.Context, e *engine.Engine, chosen keyspace.Set) error {
			report := []engine.HotKey{}
			for _, ks := range chosen {
				keys, err := e.HotKeys(ctx, ks)
				if err != nil {
					return err
				}
				report = append(report, keys...)
			}
			return c.print(report, func(w io.Writer) {
				if len(report) == 0 {
					fmt.Fprintln(w, "No key is hot.")
					return
				}
				fmt.Fprintln(w, "KEY\tKEYSPACE\tREADS/S\tSTATE")
				for _, h := range report {
					fmt.Fprintf(w, "%s\t%s\t%.0f\t%s\n", terminal.Word(h.Key), h.Keyspace, h.QPS, hotUntil(h, e.Store.Now()))
				}
			})
		}),
	})
}

func hotUntil(h engine.HotKey, now time.Time) string {
	state := "cools " + human.Relative(h.Until, now) + " unless read"
	if !h.PinnedUntil.IsZero() {
		state = "pinned for " + human.Seconds(h.PinnedUntil.Sub(now).Seconds())
	}
	if h.Promoted {
		return "promoted; " + state
	}
	return state
}

func (c *cli) hotPinCommand() *cobra.Command {
	var span string
	var duration time.Duration
	choose := func(cfg *config.Config, keys []string) (_ []keysOf, err error) {
		if duration, err = config.ParseDuration(span); err != nil || duration <= 0 {
			return nil, misused("--for %q is not a length of time; write it like 90m, 2h or 7d", span)
		}
		groups, err := ownedKeys(cfg, keys)
		for _, g := range groups {
			err = cmp.Or(err, needOwnWrites(g.ks))
		}
		return groups, err
	}
	cmd := &cobra.Command{
		Use:   "pin KEY...",
		Short: "Keep keys hot for a time, however little they are read",
		Long:  "Keep keys hot for a time, however little they are read. A running daemon fills them and keeps them fresh.",
		Args:  cobra.MinimumNArgs(1),
		RunE: connected(c, choose, func(ctx context.Context, e *engine.Engine, groups []keysOf) error {
			until := e.Store.Now().Add(duration)
			return c.changeHot(groups, "pinned until "+until.Format(time.RFC3339), func(g keysOf) error {
				return hotset.Pin(ctx, e.Store.Client, g.ks.Label, g.keys, until)
			})
		}),
	}
	cmd.Flags().StringVar(&span, "for", "2h", "how long, as a `DURATION` such as 90m or 7d")
	return c.writes(cmd)
}

func (c *cli) hotUnpinCommand() *cobra.Command {
	return c.writes(&cobra.Command{
		Use:   "unpin KEY...",
		Short: "Let keys cool now; one that is still read often is found again",
		Args:  cobra.MinimumNArgs(1),
		RunE: connected(c, ownedKeys, func(ctx context.Context, e *engine.Engine, groups []keysOf) error {
			return c.changeHot(groups, "unpinned", func(g keysOf) error { return hotset.Unpin(ctx, e.Store.Client, g.ks.Label, g.keys) })
		}),
	})
}

func (c *cli) changeHot(groups []keysOf, outcome string, change func(keysOf) error) error {
	for _, g := range groups {
		if !c.dryRun {
			if err := change(g); err != nil {
				return err
			}
		}
		for _, key := range g.keys {
			c.say("%s: %s", terminal.Word(key), outcome)
		}
	}
	return nil
}
