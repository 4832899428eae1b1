package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

func (c *cli) hotCommand() *cobra.Command {
	return group("hot", "List, pin or unpin hot keys", c.hotListCommand(), c.hotPinCommand(), c.hotUnpinCommand())
}

func (c *cli) hotListCommand() *cobra.Command {
	var scheduled bool
	cmd := &cobra.Command{
		Use:   "list [KEYSPACE...]",
		Short: "List the hot keys, most read first",
		RunE: connected(c, namedKeyspaces, func(ctx context.Context, e *engine.Engine, chosen keyspace.Set) error {
			keys, keysErr := sideBySide(chosen, func(ks *keyspace.Keyspace) ([]engine.HotKey, error) { return e.HotKeys(ctx, ks) })
			coming, pinsErr := sideBySide(chosen, func(ks *keyspace.Keyspace) ([]hotset.ScheduledPin, error) { return e.ScheduledPins(ctx, ks) })
			if err := cmp.Or(keysErr, pinsErr); err != nil {
				return err
			}
			hot, pins := append([]engine.HotKey{}, slices.Concat(keys...)...), append([]hotset.ScheduledPin{}, slices.Concat(coming...)...)
			now := e.Store.Now()
			if scheduled {
				return c.print(pins, func(w io.Writer) { listScheduled(w, pins, len(pins), now) })
			}
			return c.print(hot, func(w io.Writer) {
				listHot(w, hot, now)
				if len(pins) > 0 {
					fmt.Fprintln(w)
					listScheduled(w, pins, fewPins, now)
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&scheduled, "scheduled", false, "list every pin that has yet to begin, in place of the hot keys")
	return c.reports(cmd)
}

func listHot(w io.Writer, hot []engine.HotKey, now time.Time) {
	if len(hot) == 0 {
		fmt.Fprintln(w, "No key is hot.")
		return
	}
	fmt.Fprintln(w, "KEY\tKEYSPACE\tREADS/S\tSTATE")
	for _, h := range hot {
		fmt.Fprintf(w, "%s\t%s\t%.0f\t%s\n", display.Word(h.Key), h.Keyspace, h.QPS, hotUntil(h, now))
	}
}

// fewPins is how many pins of the same time `hot list` names without being asked to.
const fewPins = 10

// listScheduled gives one line to a keyspace's pins of the same time if they are more than most.
func listScheduled(w io.Writer, pins []hotset.ScheduledPin, most int, now time.Time) {
	if len(pins) == 0 {
		fmt.Fprintln(w, "No pin is scheduled.")
		return
	}
	fmt.Fprintln(w, "SCHEDULED\tKEYSPACE\tPINNED")
	for len(pins) > 0 {
		first, n := pins[0], 1
		for n < len(pins) && pins[n].Keyspace == first.Keyspace && pins[n].At.Equal(first.At) && pins[n].Until.Equal(first.Until) {
			n++
		}
		if n > most {
			fmt.Fprintf(w, "%s keys (see --scheduled)\t%s\t%s\n", display.Number(n), first.Keyspace, describePin(first.WarmFrom, first.At, first.Until, now))
		} else {
			for _, p := range pins[:n] {
				fmt.Fprintf(w, "%s\t%s\t%s\n", display.Word(p.Key), p.Keyspace, describePin(p.WarmFrom, p.At, p.Until, now))
			}
		}
		pins = pins[n:]
	}
}

func hotUntil(h engine.HotKey, now time.Time) string {
	state := "cools " + display.Relative(h.Until, now) + " unless read"
	if !h.PinnedUntil.IsZero() {
		state = "pinned for " + display.Seconds(h.PinnedUntil.Sub(now).Seconds())
	}
	if h.Promoted {
		return "promoted; " + state
	}
	return state
}
