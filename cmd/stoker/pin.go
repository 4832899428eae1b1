package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/cli/inspect"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

const keySourcesHelp = "Give the keys as arguments; or one a line on standard input; or as a SELECT of their ids, with --keyspace and --query."

// pinRequest is the command line of `hot pin`, interpreted.
type pinRequest struct {
	keys     *keyList
	at       time.Time // zero for now
	duration time.Duration
}

func (c *cli) hotPinCommand() *cobra.Command {
	var span, at string
	cmd := &cobra.Command{
		Use:   "pin [KEY... | -]",
		Short: "Keep keys hot for a time, however little they are read",
		Long: "Keep keys hot for a time, however little they are read. A running daemon fills them and keeps them fresh.\n" +
			"With --at the pins wait in Redis, and a daemon starts on them early enough for the keys to be warm at that time.\n" +
			keySourcesHelp + "\n" +
			fmt.Sprintf("Pins do not count towards max_keys. A keyspace may have %s.", display.Number(engine.MaxPins)),
		Example: "  stoker hot pin product:1 product:2 --for 90m\n" +
			"  stoker hot pin --at 10:00 --for 4h < keys.txt\n" +
			`  stoker hot pin --at "2030-11-11 00:00" --keyspace product --query "SELECT product_id FROM sale"`,
	}
	source := addKeySource(cmd)
	choose := func(cfg *config.Config, args []string) (req pinRequest, err error) {
		req.duration, err = config.ParseDuration(span)
		if err != nil || req.duration <= 0 {
			return req, misused("--for %q is not a length of time; write it like 90m, 2h or 7d", span)
		}
		if cmd.Flags().Changed("at") {
			req.at, err = parseAt(at, time.Now())
			if err != nil {
				return req, misused("--at %.100q %w", at, err)
			}
		}
		req.keys, err = source.read(cfg, args)
		if err != nil {
			return req, err
		}
		for _, g := range req.keys.groups {
			err = cmp.Or(err, needOwnWrites(g.ks))
		}
		return req, err
	}
	cmd.RunE = connected(c, choose, c.pin)
	cmd.Flags().StringVar(&span, "for", "2h", "how long, from --at or from now, as a `DURATION` such as 90m or 7d")
	cmd.Flags().StringVar(&at, "at", "", "the `TIME` by which the keys are to be warm: 10:00 for the next one, \"2030-11-11 10:00\" in local time, or RFC 3339")
	return c.writes(cmd)
}

func (c *cli) pin(ctx context.Context, e *engine.Engine, req pinRequest) error {
	err := req.keys.resolve(ctx, e)
	if err != nil {
		return err
	}
	now := e.Store.Now()
	at := cmp.Or(req.at, now)
	if at.Before(now) {
		return misused("--at is %s, which has passed on Redis's clock; give a later time, or leave --at out to pin now", localTime(at))
	}
	// Every keyspace is planned before any is pinned, so that a refusal pins nothing.
	plans, err := sideBySide(req.keys.groups, func(g keysOf) (engine.PinPlan, error) {
		return e.PlanPins(ctx, g.ks, g.keys, at, at.Add(req.duration))
	})
	if err != nil {
		return err
	}
	plans, err = sideBySide(plans, func(plan engine.PinPlan) (engine.PinPlan, error) { return plan, e.Pin(ctx, plan) })
	var pinned keyspace.Set
	for _, plan := range plans {
		pinned = append(pinned, plan.Keyspace)
		count := display.Plural(len(plan.Keys), "key", "keys")
		switch {
		case !req.at.IsZero():
			c.say("%s: %s pinned %s", plan.Keyspace.Label, count, describePin(plan.WarmFrom, plan.At, plan.Until, now))
		case req.keys.summarized:
			c.say("%s: %s pinned until %s", plan.Keyspace.Label, count, localTime(plan.Until))
		default:
			c.sayOfEach(plan.Keys, "pinned until "+plan.Until.Format(time.RFC3339))
		}
	}
	if err != nil {
		return err
	}
	for _, warning := range pinWarnings(status.ReadOf(ctx, e, pinned...), plans, !req.at.IsZero()) {
		fmt.Fprintln(c.stderr, "warning:", warning)
	}
	return nil
}

// pinWarnings says why pinned keys may not be warm.
func pinWarnings(fleet *status.Report, plans []engine.PinPlan, timed bool) (warnings []string) {
	add := func(warning string) {
		if !slices.Contains(warnings, warning) { // a pause concerns every keyspace
			warnings = append(warnings, warning)
		}
	}
	for _, plan := range plans {
		label := plan.Keyspace.Label
		for _, o := range inspect.InTheWayOf(fleet, label) {
			add("the pins may warm nothing: " + o.String())
		}
		if timed && plan.Work > plan.At.Sub(fleet.Time) {
			add(fmt.Sprintf("the keys of %s may take up to %s to fill within their source's budget, so some may not be warm in time", label, display.Seconds(plan.Work.Seconds())))
		}
	}
	return warnings
}

// describePin says when a pin is in force. warmFrom is zero if its keys are hot already.
func describePin(warmFrom, at, until, now time.Time) string {
	warming := "now"
	if !warmFrom.IsZero() {
		warming = display.Seconds(at.Sub(warmFrom).Seconds()) + " before"
	}
	return fmt.Sprintf("from %s (%s) for %s; warming starts %s", localTime(at), display.Relative(at, now), display.Seconds(until.Sub(at).Seconds()), warming)
}

func (c *cli) hotUnpinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unpin [KEY... | -]",
		Short: "Let keys cool now; one that is still read often is found again",
		Long:  "Let keys cool now, and cancel their scheduled pins. One that is still read often is found again.\n" + keySourcesHelp,
	}
	cmd.RunE = connected(c, addKeySource(cmd).read, c.unpin)
	return c.writes(cmd)
}

func (c *cli) unpin(ctx context.Context, e *engine.Engine, keys *keyList) error {
	err := keys.resolve(ctx, e)
	if err != nil {
		return err
	}
	type unpinned struct {
		keysOf
		cancelled int
	}
	groups, err := sideBySide(keys.groups, func(g keysOf) (unpinned, error) {
		cancelled, err := e.Unpin(ctx, g.ks, g.keys)
		return unpinned{g, cancelled}, err
	})
	for _, g := range groups {
		if keys.summarized {
			c.say("%s: %s unpinned", g.ks.Label, display.Plural(len(g.keys), "key", "keys"))
		} else {
			c.sayOfEach(g.keys, "unpinned")
		}
		if g.cancelled > 0 {
			c.say("%s: %s cancelled", g.ks.Label, display.Plural(g.cancelled, "scheduled pin", "scheduled pins"))
		}
	}
	return err
}

func (c *cli) sayOfEach(keys []string, outcome string) {
	for _, key := range keys {
		c.say("%s: %s", display.Word(key), outcome)
	}
}
