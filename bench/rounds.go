package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/report"
)

type benchmark struct {
	name   string
	rounds int
	plan   func(context.Context, *lab) (plan, error)
}

// plan is a benchmark at one scale.
type plan struct {
	work       string
	columns    []string // those of every benchmark, CPU and memory, follow them
	charted    string
	contenders []contender
	targets    []target

	// Where the table's rows are not the contenders, rows names them, and tabulate works them out from each round.
	rows     []contender
	tabulate func(round) round
}

// A contender's run starts on an empty Redis, and fails unless the work was really done.
type contender struct {
	name, note string
	run        func(context.Context) (figures, error)
}

// figures is one run's measurements, by column.
type figures map[string]float64

// round is one run of each contender, by name.
type round map[string]figures

// get returns NaN for what was not measured.
func (r round) get(contender, column string) float64 {
	if figure, ok := r[contender][column]; ok {
		return figure
	}
	return math.NaN()
}

type target struct {
	what  string
	of    func(round) float64
	bound report.Bound
	limit float64
}

func figureOf(contender, column string) func(round) float64 {
	return func(r round) float64 { return r.get(contender, column) }
}

func ratioOf(contender, over, column string) func(round) float64 {
	return func(r round) float64 { return r.get(contender, column) / r.get(over, column) }
}

// measure runs a benchmark's rounds. Every other one is in reverse order, so that no contender always
// has the machine in the same state.
func (l *lab) measure(ctx context.Context, b benchmark) (report.Result, error) {
	defer l.stopPostgres()
	p, err := b.plan(ctx, l)
	if err != nil {
		return report.Result{}, err
	}
	p.contenders = slices.DeleteFunc(p.contenders, func(c contender) bool { return !strings.Contains(c.name, l.only) })
	if len(p.contenders) == 0 {
		return report.Result{}, fmt.Errorf("no contender has %q in its name", l.only)
	}
	order, rounds := slices.Clone(p.contenders), make([]round, cmp.Or(l.rounds, b.rounds))
	for i := range rounds {
		rounds[i] = round{}
		for _, c := range order {
			start := time.Now()
			if err := l.reset(b.name); err != nil {
				return report.Result{}, err
			}
			rounds[i][c.name], err = c.run(ctx)
			if err != nil {
				return report.Result{}, fmt.Errorf("%s: %w", c.name, err)
			}
			fmt.Fprintf(l.out, "%s %d/%d: %s (%.0f s)\n", b.name, i+1, len(rounds), c.name, time.Since(start).Seconds())
		}
		slices.Reverse(order)
		if p.tabulate != nil {
			rounds[i] = p.tabulate(rounds[i])
		}
	}
	result, err := p.summarize(rounds, l.only != "")
	if err != nil {
		return result, err
	}
	result.Name = b.name
	result.Machine, err = l.describe(ctx)
	return result, err
}

// summarize takes the medians. A partial run leaves out the targets that it cannot judge.
func (p plan) summarize(rounds []round, partial bool) (report.Result, error) {
	result := report.Result{Work: p.work, Rounds: len(rounds), Columns: slices.Concat(p.columns, []string{ownCPU, peakMemory}), Charted: p.charted}
	if p.rows != nil {
		p.contenders, result.Columns = p.rows, p.columns
	}
	each := func(of func(round) float64) (values []float64, finite bool) {
		for _, r := range rounds {
			values = append(values, of(r))
		}
		return values, !slices.ContainsFunc(values, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })
	}
	for _, c := range p.contenders {
		medians := figures{}
		for _, column := range result.Columns {
			if values, finite := each(figureOf(c.name, column)); finite {
				medians[column] = report.Median(values)
			}
		}
		result.Contenders = append(result.Contenders, report.Contender{Name: c.name, Note: c.note, Figures: medians})
	}
	for _, t := range p.targets {
		values, finite := each(t.of)
		if finite {
			result.Targets = append(result.Targets, report.Target{What: t.what, Bound: t.bound, Limit: t.limit, Rounds: values})
		} else if !partial {
			return result, fmt.Errorf("%q cannot be worked out from %v", t.what, rounds)
		}
	}
	return result, nil
}
