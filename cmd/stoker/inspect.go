package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/cli/inspect"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

func (c *cli) inspectCommand() *cobra.Command {
	choose := func(cfg *config.Config, keys []string) (keysOf, error) {
		ks, err := ownerOf(cfg, keys[0])
		return keysOf{ks, keys}, err
	}
	return c.reports(&cobra.Command{
		Use:   "inspect KEY",
		Short: "Say whether a key matches its source, what will refresh it, and what stands in the way",
		Long: "Say whether a key matches its source, what will refresh it and when, and what stands in the way.\n" +
			"It names the members that differ, never their values, and writes nothing.\n" +
			"It exits with 0 whatever it finds, even if the source is down.",
		Args: cobra.ExactArgs(1),
		RunE: connected(c, choose, func(ctx context.Context, e *engine.Engine, chosen keysOf) error {
			in, err := inspect.Key(ctx, e, chosen.ks, chosen.keys[0])
			if err != nil {
				return err
			}
			return c.print(in, func(w io.Writer) { describeKey(w, in, e.Store.Now()) })
		}),
	})
}

func describeKey(w io.Writer, in inspect.Report, now time.Time) {
	ttl := func(seconds float64, missing, endless, prefix string) string {
		switch seconds {
		case float64(entries.NoKey):
			return missing
		case float64(entries.NoTTL):
			return endless
		}
		return prefix + display.Seconds(seconds)
	}
	fmt.Fprintf(w, "key\t%s\nkeyspace\t%s\n", display.Word(in.Key), in.Keyspace)
	fmt.Fprintf(w, "entry\t%s\n", display.Line(verdictOf(in.Comparison)))
	switch {
	case in.Cause != "":
		fmt.Fprintf(w, "form\t%s: %s\n", in.Form, in.Cause)
	case in.Bytes > 0:
		fmt.Fprintf(w, "form\t%s, %d bytes\n", in.Form, in.Bytes)
	default:
		fmt.Fprintf(w, "form\t%s\n", in.Form)
	}
	if !in.Expiry.IsZero() {
		fmt.Fprintf(w, "expiry\t%s (%s)\n", in.Expiry.Local().Format(time.RFC3339), display.Relative(in.Expiry, now))
	}
	fmt.Fprintf(w, "redis ttl\t%s\n", ttl(in.TTL, "-", "none", ""))
	if in.Lock != "" {
		fmt.Fprintf(w, "lock\t%s is %s\n", display.Word(in.Lock), ttl(in.LockTTL, "free", "held with no TTL; delete it", "held for up to "))
	}
	if in.Family != "" {
		fmt.Fprintf(w, "family\t%s\n", display.Word(in.Family))
	}
	if in.Format != nil {
		fmt.Fprintf(w, "format\t%s\n", display.Line(in.Format.String()))
	}
	if in.Filter != "" {
		fmt.Fprintf(w, "filter\t%s\n", in.Filter)
	}
	if in.Follow != "" {
		fmt.Fprintf(w, "followed\tyes, with action %s; `stoker status` shows the lag\n", in.Follow)
		fmt.Fprintf(w, "changed\t%s\n", describeChange(*in.LastChange, now))
	}
	if in.Hot == nil {
		fmt.Fprintln(w, "hot\tno")
	} else {
		fmt.Fprintf(w, "hot\tyes, %.0f reads/s, %s\n", in.Hot.QPS, hotUntil(*in.Hot, now))
	}
	for _, p := range in.ScheduledPins {
		fmt.Fprintf(w, "pin\t%s\n", describePin(p.WarmFrom, p.At, p.Until, now))
	}
	if in.IdleSeconds != nil {
		fmt.Fprintf(w, "unread for\t%s\n", display.Seconds(*in.IdleSeconds))
	}
	describeOutlook(w, in)
}

func describeChange(c follow.LastChange, now time.Time) string {
	var text string
	switch {
	case !c.At.IsZero():
		text = fmt.Sprintf("%s (%s), by a change to %s", c.At.Local().Format(time.RFC3339), display.Relative(c.At, now), display.Word(c.Table))
	case c.RecordedSince.IsZero():
		text = "not in the record of changes, which is empty"
	default:
		text = "not in the record of changes, which began " + display.Relative(c.RecordedSince, now)
	}
	if !c.Gap.IsZero() {
		text += "; it may be among the keys that changed unrecorded " + display.Relative(c.Gap, now) + ", as in a bulk update or a resync"
	}
	return text
}

func verdictOf(c audit.Comparison) string {
	verdict := strings.ReplaceAll(string(c.Verdict), "_", " ")
	switch {
	case len(c.Members) > 0:
		return verdict + ": it differs from its source in " + strings.Join(c.Members, ", ")
	case c.Cause != "":
		return verdict + ": " + c.Cause
	}
	return verdict
}

// describeOutlook says what will become of a key.
func describeOutlook(w io.Writer, in inspect.Report) {
	heading := "refresh"
	for _, r := range in.Refreshes {
		if r.Blocked {
			r.Text = "(blocked) " + r.Text
		}
		fmt.Fprintf(w, "%s\t%s\n", heading, r.Text)
		heading = ""
	}
	for _, o := range in.Obstacles {
		fmt.Fprintf(w, "in the way\t%s\n  cure\t%s\n", display.Line(o.Text), display.Line(o.Cure))
	}
	if in.Cure != "" {
		fmt.Fprintf(w, "to fix now\t%s\n", in.Cure)
	}
}
