package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

func (c *cli) bloomCommand() *cobra.Command {
	return group("bloom", "Rebuild or ask the Bloom filters", c.forces(c.bloomRebuildCommand()), c.bloomTestCommand())
}

func needFilter(ks *keyspace.Keyspace) error {
	if ks.Bloom == nil {
		return misused("keyspace %q has no bloom block; add one", ks.Label)
	}
	return nil
}

func (c *cli) bloomRebuildCommand() *cobra.Command {
	type rebuilt struct {
		Keyspace keyspace.Label `json:"keyspace"`
		bloomsync.Build
		Seconds float64 `json:"seconds"`
	}
	choose := able(keyspacesWith("bloom", func(ks *keyspace.Keyspace) bool { return ks.Bloom != nil }), needFilter)
	return c.writes(c.reports(&cobra.Command{
		Use:   "rebuild [KEYSPACE...]",
		Short: "Build filters from the database and swap them in, or merge them into an app's",
		RunE: connected(c, choose, func(ctx context.Context, e *engine.Engine, chosen keyspace.Set) error {
			report := []rebuilt{}
			var failures []error
			e.Expect(chosen...)
			eachJob(chosen, func(ks *keyspace.Keyspace) (engine.Result, error) {
				return c.runJob(ctx, e, engine.Request{Keyspace: ks, Job: engine.Rebuild{}})
			}, func(ks *keyspace.Keyspace, r engine.Result, err error) {
				failures = append(failures, err)
				if err == nil {
					report = append(report, rebuilt{ks.Label, r.Build, r.Took.Seconds()})
					c.say("%s: %s; took %s", ks.Label, r.Build, display.Seconds(r.Took.Seconds()))
				}
			})
			err := errors.Join(append(failures, c.said(report))...)
			if err == nil && slices.ContainsFunc(report, func(r rebuilt) bool { return r.Withheld != "" }) {
				return errFound
			}
			return err
		}),
	}))
}

func (c *cli) bloomTestCommand() *cobra.Command {
	type answered struct {
		Key    string        `json:"key"`
		Answer filter.Answer `json:"answer"`
	}
	choose := func(cfg *config.Config, keys []string) ([]keysOf, error) {
		groups, err := ownedKeys(cfg, keys)
		for _, g := range groups {
			err = errors.Join(err, needFilter(g.ks))
		}
		return groups, err
	}
	return c.reports(&cobra.Command{
		Use:   "test KEY...",
		Short: "Print the filter's answer for each key",
		Args:  cobra.MinimumNArgs(1),
		RunE: connected(c, choose, func(ctx context.Context, e *engine.Engine, groups []keysOf) error {
			parts, err := sideBySide(groups, func(g keysOf) (part []answered, err error) {
				answers, err := e.TestFilter(ctx, g.ks, g.keys...)
				for i, answer := range answers {
					part = append(part, answered{g.keys[i], answer})
				}
				return part, err
			})
			if err != nil {
				return err
			}
			report := slices.Concat(parts...)
			return c.print(report, func(w io.Writer) {
				for _, a := range report {
					fmt.Fprintf(w, "%s\t%s\n", display.Word(a.Key), a.Answer)
				}
			})
		}),
	})
}
