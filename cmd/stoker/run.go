package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/daemon"
)

func (c *cli) runCommand() *cobra.Command {
	return c.writes(&cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: "Run the daemon: refresh entries as they come due, prewarm, keep the Bloom filters and promote hot keys.\n" +
			"SIGHUP reloads the configuration. SIGTERM or Ctrl-C drains, and a second one ends it at once.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			defer signal.Stop(reload)
			return daemon.Run(cmd.Context(), daemon.Options{
				Load: func() (*config.Config, error) {
					cfg, err := config.Load(c.configPath)
					if err == nil {
						limitMemory(softLimit(cfg))
					}
					return cfg, err
				},
				Reload: reload, Output: c.stderr, Version: version(), DryRun: c.dryRun,
			})
		},
	})
}
