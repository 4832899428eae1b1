package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/bench/internal/report"
)

// onPostgres is the named benchmark on PostgreSQL. Its targets come from that one's latest result.
func onPostgres(name string, planOf func(context.Context, *lab) (plan, error)) func(context.Context, *lab) (plan, error) {
	return func(ctx context.Context, l *lab) (plan, error) {
		if err := l.startPostgres(ctx); err != nil {
			return plan{}, err
		}
		l.use(l.postgres, l.postgres.db)
		p, err := planOf(ctx, l)
		p.work, p.charted = p.work+", on PostgreSQL", ""

		for i, column := range p.columns {
			p.columns[i] = forPostgres(column)
		}
		p.tabulate = func(r round) round {
			for contender, measured := range r {
				r[contender] = figures{}
				for column, figure := range measured {
					r[contender][forPostgres(column)] = figure
				}
			}
			return r
		}

		var onMySQL []report.Target
		if i := slices.IndexFunc(l.results, func(r report.Result) bool { return r.Name == name }); i >= 0 {
			onMySQL = l.results[i].Targets
		}
		for i, t := range p.targets {
			p.targets[i] = withinAQuarter(t, onMySQL)
		}
		return p, err
	}
}

func forPostgres(column string) string { return strings.Replace(column, "MySQL", "PostgreSQL", 1) }

// withinAQuarter lets a figure be a quarter worse than it was on MySQL. One that was not measured there has no bound.
func withinAQuarter(t target, onMySQL []report.Target) target {
	i := slices.IndexFunc(onMySQL, func(other report.Target) bool { return other.What == t.what })
	if i < 0 {
		t.bound, t.limit = report.None, 0
		return t
	}
	figure, factor := report.Median(onMySQL[i].Rounds), 1.25
	if t.bound == report.AtLeast || t.bound == report.Above {
		factor = 0.75
	}
	t.what += " (" + report.Number(figure) + " on MySQL)"
	t.limit, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", factor*figure), 64) // rounded, since it is printed as it is
	return t
}
