package check

import (
	"context"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/poll"
)

// feed checks PostgreSQL's log, or polling, for a group of keyspaces, and leaves their gaps in db.
func (r *Report) feed(ctx context.Context, db *database, group keyspace.Set) {
	t, log := r.on("wal"), db.Changes(group, nil)
	if group[0].Polls() {
		t = r.on("changed_at")
	}
	var state source.LogState
	err := db.withoutTicket(ctx, func(ctx context.Context) error {
		state, _ = log.Inspect(ctx) // Try has its error too
		return log.Try(ctx)
	})
	for _, fault := range unjoin(err) {
		if p := problem.Of(fault); p.Cure != "" {
			t.addProblem(Problem, p, "")
		} else {
			db.fail(t, fault)
		}
	}
	for _, ks := range group {
		if err == nil { // after a fault, the gaps' cures would only repeat its own
			db.gaps[ks] = state.Coverage[ks].Gaps
		}
		if ks.Polls() && db.NeedsOldNumbers(ctx, db.ticket, ks) {
			t.of(ks).add(Warning, "polling does not show a row's old numbers, so a cached one cannot be told from a counter, and stays",
				"name the keyspace's counters, as with counters = []")
		}
	}
	switch {
	case group[0].Polls() && err == nil:
		t.ok("polling sees no delete, and no write that leaves the column as it is; the audit finds those where it can, so keep a TTL")
	case err == nil:
		t.ok("the user can read it")
	case !group[0].Polls():
		offerPolling(t)
	}
}

func offerPolling(t topic) {
	t.add(Warning, "if the log cannot be had, a column can be polled with only SELECT; "+poll.Price, `write follow { changed_at = "updated_at" }`)
}

// unjoin returns the errors that have been joined into one.
func unjoin(err error) (all []error) {
	joined, several := err.(interface{ Unwrap() []error })
	switch {
	case err == nil:
	case !several:
		all = []error{err}
	default:
		for _, one := range joined.Unwrap() {
			all = append(all, unjoin(one)...)
		}
	}
	return all
}
