package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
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
