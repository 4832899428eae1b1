package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/cli/top"
	"github.com/cache-stoker/stoker/internal/display"
)

func (c *cli) topCommand() *cobra.Command {
	var server redisFlags
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "top --redis ADDRESS",
		Short: "Show the most read keys and key patterns of any Redis",
		Long: "Show the most read keys and key patterns, and flag hot keys that are missing or about to expire.\n" +
			"It needs no configuration, writes nothing and prints no value. A password can be in $" + infer.PasswordVariable + ".\n" +
			"It opens MONITOR on each primary and replica about once a second, for at most 40 ms or 2,000 commands,\n" +
			"so its rates are estimates. It counts every database, unless --redis names one other than 0.\n" +
			"On a terminal it is live, until q or Ctrl-C. With --for, --json or a pipe it watches, and then prints once.",
		Example: "  stoker top --redis 127.0.0.1:6379\n  stoker top --redis rediss://top@cache.internal:6380 --for 1m --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if length <= 0 {
				return misused("--for must be a length of time, such as 30s")
			}
			opts, err := server.options()
			if err != nil {
				return err
			}
			t, err := top.Open(cmd.Context(), opts)
			if err != nil {
				return inTermsOfFlags(err)
			}
			defer t.Close()
			screen, isTerminal := asTerminal(c.stdout)
			if isTerminal && os.Getenv("TERM") != "dumb" && !c.json && !cmd.Flags().Changed("for") {
				return t.Show(cmd.Context(), os.Stdin, screen)
			}
			if _, isWatched := asTerminal(c.stderr); isWatched {
				fmt.Fprintf(c.stderr, "watching for %s; Ctrl-C reports sooner\n", display.Seconds(length.Seconds()))
			}
			report, err := t.For(cmd.Context(), length)
			if err != nil {
				return err
			}
			return c.print(report, func(w io.Writer) { fmt.Fprint(w, report) })
		},
	}
	server.addTo(cmd)
	cmd.Flags().DurationVar(&length, "for", top.Period, "watch for this `TIME`, and then print once")
	return c.reports(cmd)
}

// asTerminal returns the file behind a stream, and whether that is a terminal.
func asTerminal(w io.Writer) (*os.File, bool) {
	file, ok := w.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}
