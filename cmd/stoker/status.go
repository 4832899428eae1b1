package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

func (c *cli) statusCommand() *cobra.Command {
	return c.reports(&cobra.Command{
		Use:   "status",
		Short: "Show the state of the cache, the jobs and the daemons",
		Long: "Show the state of the cache, the jobs and the daemons. It reads Redis alone, and writes nothing.\n" +
			"The exit code is 1 if some of that could not be read.",
		Args: cobra.NoArgs,
		RunE: connected(c, noArgs, func(ctx context.Context, e *engine.Engine, _ struct{}) error {
			report := status.Survey(ctx, e)
			if err := cmp.Or(ctx.Err(), c.print(report, func(w io.Writer) { printStatus(w, report) })); err != nil || len(report.Errors) == 0 {
				return err
			}
			return errFound
		}),
	})
}

// rows prints lines of a heading and a text, which may be users'.
type rows struct{ io.Writer }

func (w rows) add(heading, format string, args ...any) {
	fmt.Fprintf(w, "%s\t%s\n", heading, display.Line(fmt.Sprintf(format, args...)))
}

func printStatus(out io.Writer, r *status.Report) {
	w := rows{out}
	for _, err := range r.Errors {
		w.add("Not read", "%s", err)
	}
	for _, problem := range r.Problems {
		w.add("Problem", "%s", problem)
	}
	if len(r.Errors)+len(r.Problems) == 0 {
		w.add("Status", "all is well")
	}
	if r.HitRate != nil {
		w.add("Hit rate", "%s of the apps' %s lookups/s", display.Percent(*r.HitRate), display.Rate(r.PerSecond.AppHits+r.PerSecond.AppMisses))
	}
	for _, p := range r.Primaries {
		w.add("Redis", "%s, %s", p.Address, r.Sweeps(p))
	}
	for _, in := range r.Instances {
		w.add("Daemon", "%s, version %s, started %s; %s queries/s, %s queued", in.Owner, cmp.Or(in.Version, "unknown"),
			display.Relative(in.Since, r.Time), display.Rate(in.PerSecond.Queries), display.Plural(in.Queued, "key", "keys"))
		w.add("", "leases: %s", cmp.Or(strings.Join(r.Leases(in.Owner), ", "), "none"))
	}
	for _, ks := range r.Keyspaces {
		fmt.Fprintf(out, "\n%s (%s)\n", ks.Name, display.Word(ks.Key))
		printKeyspace(w, ks, r.Time)
	}
}

func printKeyspace(w rows, ks status.Keyspace, now time.Time) {
	if ks.Source != "" {
		w.add("  source", "%s", ks.Source)
	}
	if ks.Loader != "" {
		w.add("  loader", "writes = %q", ks.Loader)
	}
	if ks.Format != nil {
		w.add("  format", "%s", ks.Format)
	}
	if f := ks.Follow; f != nil {
		w.add("  follow", "%s; action %s, position %s; %s", f.Summary(), f.Action, f.Position(), f.Counts())
		w.add("  latency", "%s", f.Speed())
		if f.Family != nil {
			w.add("  members", "%s", f.Members())
		}
	}
	if p := ks.Proof; p != nil {
		w.add("  proof", "%s", p.Findings())
		w.add("", "%s", p.Coverage(now))
	}
	if !ks.Loads() {
		if c := ks.Stats; c != nil {
			w.add("  entries", "%s, counted %s", display.Number(c.Entries()), ks.Counted(now))
		}
		printJobs(w, ks.Jobs, now)
		return
	}
	if c := ks.Stats; c != nil {
		w.add("  entries", "%s", strings.TrimSuffix(display.Number(c.Entries())+": "+strings.Join(ks.Forms(), ", "), ": "))
		w.add("  counted", "%s", ks.Counted(now))
		w.add("  overdue", "%s", ks.Overdue())
		if c.Idle > 0 {
			w.add("  idle", "%s expired unread, and not refreshed until read", display.Number(c.Idle))
		}
		if c.PeakExpiries > 0 {
			w.add("  expiries", "at most %s in one second, %s", display.Number(c.PeakExpiries), display.Relative(time.Unix(c.PeakAt, 0), now))
		}
		w.add("  locks", "%s, %s held too long", display.Number(c.Locks), display.Number(c.LongLocks))
		for _, name := range c.LongLockNames {
			w.add("", "%s", display.Word(name))
		}
	} else {
		w.add("  entries", "not counted yet")
	}
	w.add("  refreshes", "%s/s", display.Rate(ks.RefreshesPerSecond))
	if f := ks.Filter; f != nil && f.Usable() {
		w.add("  filter", "%s for %s ids and %s added; error rate %s, target %s",
			f.Size(), display.Number(f.IDs), display.Number(f.Added), display.Percent(f.FalsePositiveRate), display.Percent(f.Target))
		if f.Unsure {
			w.add("", "unsure of new rows, so it refuses only under a flood")
		}
	} else if f != nil {
		w.add("  filter", "not in order: %s", f.Reason)
	}
	printJobs(w, ks.Jobs, now)
	w.add("  hot keys", "%s", display.Number(ks.HotKeys))
	for _, h := range ks.Hottest {
		w.add("", "%s, %s reads/s", display.Word(h.Key), display.Rate(h.QPS))
	}
}

func printJobs(w rows, jobs []status.Job, now time.Time) {
	for _, j := range jobs {
		if j.Runner != "" {
			w.add("  "+string(j.Kind), "%s, on %s", j.State(now), j.Runner)
		} else {
			w.add("  "+string(j.Kind), "%s", j.State(now))
		}
		w.add("", "%s", j.Outcome(now))
	}
}
