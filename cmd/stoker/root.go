package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/daemon"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
)

// cli is one invocation: its streams, and the flags that several commands share.
type cli struct {
	stdout, stderr io.Writer

	configPath string
	json       bool
	dryRun     bool
	force      bool

	began bool // the command line was accepted
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stoker",
		Short: "Keep a Redis cache in front of MySQL or PostgreSQL warm and fresh",
		Long: "Stoker keeps a Redis cache in front of MySQL or PostgreSQL warm and fresh.\n\n" +
			"Every command but run does its work and ends, with or without a daemon running.\n" +
			"Exit codes: 0 done, 1 failed or found a problem, 2 bad usage or configuration.",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			c.began = err == nil
			return err
		},
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.PersistentFlags().StringVarP(&c.configPath, "config", "c", cmp.Or(os.Getenv("STOKER_CONFIG"), "/etc/stoker/config.hcl"),
		"the configuration `FILE`; also $STOKER_CONFIG")
	root.AddCommand(
		c.runCommand(),
		c.forces(c.prewarmCommand()),
		c.bloomCommand(),
		c.forces(c.refreshCommand()),
		c.inspectCommand(),
		c.hotCommand(),
		c.retireCommand(),
		c.pauseCommand(),
		c.resumeCommand(),
		c.forces(c.auditCommand()),
		c.checkCommand(),
		c.statusCommand(),
		c.topCommand(),
		c.initCommand(),
		c.versionCommand(),
	)
	return root
}

// group returns a command that only has subcommands. Left to itself, cobra would answer a mistyped one
// with help and exit code 0.
func group(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return misused("%s needs a subcommand", cmd.Name()) },
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

// reports gives a command --json.
func (c *cli) reports(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	return cmd
}

// forces gives a command --force.
func (c *cli) forces(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.force, "force", false, "write even if the format is unknown or contradicted, and over members and numbers that the rows lack")
	return cmd
}

// writes gives a command --dry-run.
func (c *cli) writes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "say what would be done, and write nothing to Redis")
	return cmd
}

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

// connected returns a command's body. It loads the configuration and has choose interpret the arguments
// before it connects, so that a mistake in either is told even when Redis is down.
func connected[T any](c *cli, choose func(*config.Config, []string) (T, error), body func(context.Context, *engine.Engine, T) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(c.configPath)
		if err != nil {
			return err
		}
		chosen, err := choose(cfg, args)
		if err != nil {
			return err
		}
		log := daemon.NewLogger(cfg.Log, c.stderr)
		e, err := engine.Open(cmd.Context(), cfg, engine.Options{Log: log, DryRun: c.dryRun, Force: c.force})
		if err != nil {
			return err
		}
		defer e.Close()
		return body(cmd.Context(), e, chosen)
	}
}

// runJob runs a job now, after any run that is under way.
func (c *cli) runJob(ctx context.Context, e *engine.Engine, req engine.Request) (engine.Result, error) {
	req.Waiting = func(holder string) {
		fmt.Fprintf(c.stderr, "%s: waiting for %s, which holds the %s lease\n", req.Keyspace.Label, display.Word(holder), req.Job.Kind())
	}
	result, err := e.RunJob(ctx, req)
	if err != nil {
		err = fmt.Errorf("%s: %w", req.Keyspace.Label, err)
	}
	return result, err
}
