package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
)

func (c *cli) checkCommand() *cobra.Command {
	var offline bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration, and then Redis and the database against it",
		Long: "Check the configuration, and then Redis and the database against it. Each finding comes with a cure.\n" +
			"It writes nothing. It exits with 1 if it finds a problem; warnings alone leave 0.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(c.configPath)
			if err != nil {
				if invalid, ok := errors.AsType[*config.Error](err); ok && c.json {
					_ = c.printFindings(check.Invalid(invalid)) // the exit code is the configuration's
				}
				return err
			}
			report := check.Offline(cfg)
			if !offline {
				report = check.Online(cmd.Context(), cfg)
			}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if err := c.printFindings(report); err != nil || report.Count(check.Problem) == 0 {
				return err
			}
			return errFound
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "check the file alone")
	return c.reports(cmd)
}

func (c *cli) printFindings(report check.Report) error {
	summary := struct {
		Problems int          `json:"problems"`
		Warnings int          `json:"warnings"`
		Findings check.Report `json:"findings"`
	}{report.Count(check.Problem), report.Count(check.Warning), report}
	return c.print(summary, func(w io.Writer) {
		for _, f := range report {
			level := string(f.Level)
			if f.Level == check.Problem || f.Level == check.Warning {
				level = strings.ToUpper(level)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\n", level, strings.TrimSpace(f.Keyspace+" "+f.Check), display.Line(f.Text))
			if f.Cure != "" {
				fmt.Fprintf(w, "\t\tcure: %s\n", display.Line(f.Cure))
			}
		}
		fmt.Fprintf(w, "\nProblems: %d. Warnings: %d.\n", summary.Problems, summary.Warnings)
	})
}
