package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

// print writes a report as JSON if that was asked for, and otherwise as text with tabs between columns.
func (c *cli) print(report any, text func(w io.Writer)) error {
	if c.json {
		encoder := json.NewEncoder(c.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

// say writes one line of a text report as soon as it is known.
func (c *cli) say(format string, args ...any) {
	if c.dryRun {
		format += " (dry run: nothing was written)"
	}
	if !c.json {
		fmt.Fprintf(c.stdout, format+"\n", args...)
	}
}

// said ends a report whose text was written by say.
func (c *cli) said(report any) error { return c.print(report, func(io.Writer) {}) }

// short rounds a duration to what a reader cares about.
func short(d time.Duration) string {
	switch abs := d.Abs(); {
	case abs < time.Second:
		return d.Round(time.Millisecond).String()
	case abs < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case abs < time.Hour:
		return d.Round(time.Second).String()
	default:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
}

// relative says how far a time is from now.
func relative(t, now time.Time) string {
	if t.Before(now) {
		return short(now.Sub(t)) + " ago"
	}
	return "in " + short(t.Sub(now))
}
