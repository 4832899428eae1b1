package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// formats reports the state of each keyspace's format, as a daemon would find it. It passes over the keyspaces whose
// sources have shown a problem, since asking those again could be costly.
func (r *Report) formats(ctx context.Context, cfg *config.Config, tables []*table) {
	judged := slices.DeleteFunc(slices.Clone(cfg.Keyspaces), func(ks *keyspace.Keyspace) bool {
		failed := slices.ContainsFunc(*r, func(f Finding) bool {
			return f.Level == Problem && f.Check == "loader" && f.Keyspace == string(ks.Label)
		})
		return failed || ks.Query != "" && tableOf(tables, ks) == nil
	})
	e, err := engine.Open(ctx, cfg, engine.Options{DryRun: true})
	if err == nil {
		defer e.Close()
		err = e.Sample(ctx, judged)
	}
	if err != nil {
		r.on("format").redisFailed(err)
		return
	}
	for _, ks := range judged {
		t := r.on("format").of(ks)
		gate, tally, err := e.Judge(ctx, ks)
		if err != nil {
			t.addProblem(Problem, problem.New("the entries could not be compared with their source: %v", err), "see that the source is up")
			continue
		}
		if !ks.AppWrites() || !gate.Evidence.Writable() {
			reportFormat(t, gate.Evidence.Format)
		}
		if tally != nil && gate.Evidence.State != judge.Contradicted {
			reportEntries(r.on("entries").of(ks), tally)
		}
		if columns := gate.MayCountOn(); len(columns) > 0 && (ks.Follow != nil || ks.Hotkey != nil || ks.Audit != nil && ks.Audit.Repair) {
			r.on("counters").of(ks).add(Warning,
				fmt.Sprintf("the app may count on %s in Redis, so a number there is replaced only if it equals what its changed row had before", listed(columns)),
				`name the columns that the app changes in Redis with counters = ["…"], or set counters = [] if all are copies`)
		}
	}
}

func reportFormat(t topic, f judge.Format) {
	switch f.State {
	case judge.Stated:
		t.ok("%s", f)
	case judge.Proven:
		t.ok("%s; so that a cold start needs no proof, %s", f, judge.StateIt)
	case judge.Unknown:
		t.addProblem(Warning, problem.New("unknown, so no key is filled, and a changed one is deleted rather than refreshed: %v", f.Evidence), judge.StateIt)
	case judge.Contradicted:
		t.addProblem(Problem, problem.New("contradicted, so the keyspace is held and no value is written: %v", f.Evidence), "see `stoker audit`")
	}
}

// reportEntries tells of the few entries that are odd, in a keyspace whose others are not.
func reportEntries(t topic, tally *judge.Tally) {
	all, odd := tally.Compared()+tally.Ours, len(tally.Odd.Keys)
	if n := len(tally.Strangers); n > 0 {
		t.ok("%s with no row and another format will be left alone, such as %s", counted(n, "sampled key"), listed(tally.Strangers[:1]))
	}
	if n := len(tally.Counters.Keys); n > 0 {
		t.addProblem(Warning, problem.New("%s would keep a number, such as %v", counted(n, "sampled entry"), tally.Counters.Example()), "")
	}
	if old := len(tally.Old.Keys); old >= keyspace.ManyEntries && old > tally.Matching {
		t.add(Warning, fmt.Sprintf("%d of %s differ from their rows, such as %s", old, counted(all, "sampled entry"), tally.Old.Example()),
			"if they are not just old, make the query and the format give what the app writes; `stoker audit` tells more")
	}
	switch {
	case odd > 0:
		t.addProblem(mostly(odd-len(tally.Wider.Keys), all), problem.New("%d of %s would not be refreshed, such as %s", odd, counted(all, "sampled entry"), tally.Odd.Example()), "")
	case all == 0 && len(tally.Counters.Keys) > 0:
	case all == 0:
		t.add(Skipped, "none that has a row was found to compare with the format", "check again once the app has cached some; if it has, correct key or redis.database")
	default:
		t.ok("%s in the configured format", counted(all, "sampled entry"))
	}
}
