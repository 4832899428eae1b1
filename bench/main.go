// Bench measures Stoker's real binary beside other ways of doing its work, on servers of its own.
// docs/benchmarks.md gives the method. It runs on Linux, from this folder.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/report"
)

var benchmarks = []benchmark{
	{"backlog", 3, backlog},
	{"backlog-postgres", 3, onPostgres("backlog", backlog)},
	{"fresh", 1, fresh},
	{"prewarm", 3, prewarm},
	{"prewarm-postgres", 3, onPostgres("prewarm", prewarm)},
	{"prewarm-parts", 3, prewarmParts},
	{"loader", 3, loaderRate},
	{"filter", 3, buildFilter},
	{"filter-100m", 1, hugeFilter},
	{"filter-1b", 1, billionFilter},
	{"cache-10m", 1, hugeCache},
	{"rest-1m", 1, atRest(1_000_000, longTTL)},
	{"rest-10m", 1, atRest(10_000_000, 12*time.Hour)},
	{"app", 5, app},
	{"app-apart", 3, appApart},
	{"hotkeys", 3, hotKeys},
	{"defence-100", 3, defence(100)},
	{"defence-1000", 3, defence(1000)},
	{"stampede", 3, stampede},
	{"hit", 3, hit},
	{"poll-rest", 1, pollAtRest},
	// These come last, since they replace the server with one that has a binlog.
	{"follow-latency", 3, followLatency},
	{"follow-latency-postgres", 3, followLatencyOnPostgres},
	{"follow-bulk", 1, followBulk},
	{"follow-race", 1, followRace},
	{"follow-other", 1, followOther},
	{"follow-audit", 1, followAudit},
	{"follow-family", 1, followFamily},
	{"wide", 1, wide},
	// And this replaces Redis with a recent one.
	{"idle", 1, mostlyIdle},
}

// onlyIfNamed are the benchmarks that take too long for a run of them all.
var onlyIfNamed = []string{"filter-1b"}

func names() (all []string) {
	for _, b := range benchmarks {
		all = append(all, b.name)
	}
	return all
}

// named returns the benchmark of that name, or else those of that family: "follow" stands for each "follow-…".
func named(name string) []string {
	if slices.Contains(names(), name) {
		return []string{name}
	}
	return slices.DeleteFunc(names(), func(other string) bool { return !strings.HasPrefix(other, name+"-") })
}

type options struct {
	chosen        []string
	rounds        int
	scale         float64
	only          string
	profiles      string
	render        bool
	results, page string
}

// recorded reports whether a run's figures are fit to publish.
func (o options) recorded() bool { return o.scale == 1 && o.only == "" && o.profiles == "" }

func main() {
	baseline.Main()
	o, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// parse explains any fault itself.
func parse(args []string, stderr io.Writer) (options, error) {
	o := options{results: "results.json", page: "../docs/benchmarks.md"}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintf(stderr, "Usage: go run . [flags] [benchmark...]\n\nBenchmarks: %s\n\n", strings.Join(names(), " "))
		flags.PrintDefaults()
	}
	flags.IntVar(&o.rounds, "rounds", 0, "rounds of each benchmark (by default 1 to 5, as each needs)")
	flags.Float64Var(&o.scale, "scale", 1, "shrink sizes and times by this factor, and record nothing")
	flags.StringVar(&o.only, "only", "", "run only the contenders with this `text` in their names, and record nothing")
	flags.StringVar(&o.profiles, "profile", "", "write Stoker's CPU and heap profiles to this `folder`, and record nothing")
	flags.BoolVar(&o.render, "render", false, "run nothing; write the recorded results to the manual")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	var err error
	for _, name := range flags.Args() {
		found := named(name)
		if len(found) == 0 {
			err = fmt.Errorf("there is no benchmark %q; flags come before names", name)
		}
		o.chosen = append(o.chosen, found...)
	}
	if o.rounds < 0 || !(o.scale > 0 && o.scale <= 1) {
		err = errors.New("-rounds must be positive, and -scale above 0 and at most 1")
	}
	if err != nil {
		fmt.Fprintln(stderr, err)
		flags.Usage()
	}
	return o, err
}

// run goes on after a benchmark that fails, and records each of the others as it ends.
func run(ctx context.Context, o options, out io.Writer) error {
	results, err := report.Load(o.results)
	if err != nil {
		return err
	}
	if o.render {
		return report.Publish(o.page, results)
	}
	l, err := openLab(ctx, o, out)
	if err != nil {
		return err
	}
	defer l.close()
	l.results = results
	var failures []error
	for _, b := range benchmarks {
		byDefault := len(o.chosen) == 0 && !slices.Contains(onlyIfNamed, b.name)
		if !byDefault && !slices.Contains(o.chosen, b.name) {
			continue
		}
		result, err := l.measure(ctx, b)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			fmt.Fprintf(out, "%s failed: %v\n", b.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", b.name, err))
			continue
		}
		report.Print(out, result)
		l.results = report.Merge(names(), append(l.results, result)...)
		if o.recorded() {
			failures = append(failures, report.Save(o.results, l.results), report.Publish(o.page, l.results))
		}
	}
	return errors.Join(failures...)
}
