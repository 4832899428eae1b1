package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// defaultSample is for a keyspace without an audit block.
const defaultSample = 1000

type audited struct {
	Keyspace keyspace.Label `json:"keyspace"`
	audit.Report
	Seconds float64 `json:"seconds"`
	DryRun  bool    `json:"dry_run"`
}

func (c *cli) auditCommand() *cobra.Command {
	var all, repair bool
	cmd := &cobra.Command{
		Use:   "audit [KEYSPACE...]",
		Short: "Compare cached entries with what Stoker would write",
		Long: "Compare a random sample of cached entries with what Stoker would write, and ask the filter about real keys.\n" +
			"Where it cannot make the values, it only counts the entries that have no row.\n" +
			"It names keys and members, never values, and writes nothing without --repair.\n" +
			"It exits with 1 if anything is wrong and was not repaired.",
		RunE: connected(c, able(anyKeyspaces, needAudit), func(ctx context.Context, e *engine.Engine, chosen keyspace.Set) error {
			reports, wrong := []audited{}, false
			var failure error
			jobOf := func(ks *keyspace.Keyspace) engine.Audit {
				sample := defaultSample
				if all {
					sample = 0
				} else if ks.Audit != nil {
					sample = ks.Audit.Sample
				}
				return engine.Audit{Sample: sample, Repair: repair}
			}
			e.AuditAll(ctx, chosen, jobOf, func(ks *keyspace.Keyspace, result engine.Result, err error) {
				if err != nil {
					failure = errors.Join(failure, fmt.Errorf("%s: %w", ks.Label, err))
					return
				}
				r := result.Audit
				reports = append(reports, audited{ks.Label, r, result.Took.Seconds(), c.dryRun})
				wrong = wrong || !r.Sound() && (c.dryRun || r.Rejected > 0 || r.Matching+r.Repaired < r.Judged())
				c.say("%s: %s", ks.Label, r)
				if !c.json {
					failure = errors.Join(failure, c.print(nil, func(w io.Writer) { describeAudit(w, ks, r) }))
				}
			})
			failure = errors.Join(failure, c.said(reports))
			if failure == nil && wrong {
				return errFound
			}
			return failure
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "read every key instead of a sample")
	cmd.Flags().BoolVar(&repair, "repair", false, "refresh the entries that are stale, orphaned or in the wrong form")
	return c.writes(c.reports(cmd))
}

func needAudit(ks *keyspace.Keyspace) error {
	if ks.CanBeAudited() {
		return nil
	}
	return needOwnWrites(ks)
}

func describeAudit(w io.Writer, ks *keyspace.Keyspace, r audit.Report) {
	if read := r.Read(); read < r.Cached {
		fmt.Fprintf(w, "  a sample of %d from %d keys; --all reads every one\n", read, r.Cached)
	}
	if len(r.Members) > 0 {
		var counts []string
		for _, name := range commonestFirst(r.Members) {
			counts = append(counts, fmt.Sprintf("%s in %d", display.Line(name), r.Members[name]))
		}
		fmt.Fprintf(w, "  members that differ: %s\n", strings.Join(counts, ", "))
	}
	for _, cause := range commonestFirst(r.Causes) {
		fmt.Fprintf(w, "  %d left alone: %s\n", r.Causes[cause], display.Line(cause))
	}
	if i := slices.IndexFunc(r.Examples, func(f judge.Finding) bool { return f.Verdict == judge.WrongForm }); i >= 0 {
		fmt.Fprintf(w, "  %d in the wrong form: %s\n", r.WrongForm, r.Examples[i].Cause)
	}
	if r.Rowless > 0 {
		fmt.Fprintln(w, `  an entry with no row is old, unless it is how the app caches "not found"`)
	}
	if !ks.Loads() && r.Skipped > 0 && r.Skipped == r.Read() {
		fmt.Fprintln(w, "  no row could be looked up for them; that takes an id in the key, and a followed table with an index that starts with it")
	}
	if r.Rejected > 0 {
		fmt.Fprintf(w, "  apps take the rejected keys for absent; run `stoker bloom rebuild %s`\n", ks.Label)
	}
	for _, f := range r.Examples {
		fmt.Fprintf(w, "  %s\t%s", strings.ReplaceAll(string(f.Verdict), "_", " "), display.Word(f.Key))
		if len(f.Members) > 0 {
			fmt.Fprintf(w, "\t%s", display.Line(strings.Join(f.Members, ", ")))
		}
		fmt.Fprintln(w)
	}
}

func commonestFirst(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
}
