package main

import (
	"cmp"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// cli is one invocation: its streams, and the flags that several commands share.
type cli struct {
	stdout, stderr io.Writer

	configPath string
	json       bool
	dryRun     bool

	began bool // the command line was accepted
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stoker",
		Short: "Keep a Redis cache in front of MySQL warm and fresh",
		Long: "Stoker keeps a Redis cache in front of MySQL warm and fresh.\n\n" +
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
		c.prewarmCommand(),
		c.bloomCommand(),
		c.refreshCommand(),
		c.inspectCommand(),
		c.hotCommand(),
		c.pauseCommand(),
		c.resumeCommand(),
		c.auditCommand(),
		c.checkCommand(),
		c.statusCommand(),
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

// writes gives a command --dry-run.
func (c *cli) writes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "say what would be done, and write nothing to Redis")
	return cmd
}
