package refresher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	// deletesPerSecond bounds the deletes of background work, since each may cost the app a miss.
	deletesPerSecond = 5000
	// loaderPatience is how long a changed entry stays while its loader is busy or backed off from.
	loaderPatience = 500 * time.Millisecond
)

var errLoaderBusy = errors.New("the loader is busy, or is being backed off from")

// Submit is the one way in. It does for some keys what their reason asks and the gate allows, and returns what became
// of them. Of work that is queued, it counts only the keys that were dropped for lack of room.
func (r *Refresher) Submit(ctx context.Context, w intent.Work) (outcome.Counts, error) {
	policy := w.Why.Policy()
	if policy.Stale && w.Keys != nil { // each key's way depends on what is found there
		w.Keys, w.Checks = nil, outcome.ChecksOf(w.Keys)
	}
	j := job{Work: w, allOrNothing: policy.Stale}
	j.checks = slices.Grow(j.checks, len(w.Checks))
	for i := range w.Checks {
		j.checks = append(j.checks, &w.Checks[i])
	}
	switch {
	case policy.Queued && w.Ticket == nil:
		return r.enqueue(ctx, w), nil // the dispatcher submits them again, with a ticket
	case policy.Stale:
		return r.reconcile(ctx, j)
	case policy.Rewraps, w.Rows != nil: // the caller has sized the batch
		return r.run(ctx, j, (*batch).write)
	default:
		return r.inBatches(ctx, j)
	}
}

// job is Work on its way to a batch. Its checks, which take the place of Work.Checks, can be any part of those.
type job struct {
	intent.Work
	checks []*outcome.Check
	// allOrNothing says that a check stands only if its whole batch succeeds. Its caller makes the others again.
	allOrNothing bool
}

func (j job) size() int { return len(j.Keys) + len(j.checks) + len(j.Rows) }

func (j job) keys() []string {
	if j.checks == nil {
		return j.Keys
	}
	return checkedKeys(j.checks)
}

// of returns the job for only some of its checks.
func (j job) of(checks []*outcome.Check) job {
	j.checks = checks
	return j
}

// cut divides a job after its first n keys.
func (j job) cut(n int) (first, rest job) {
	if j.checks != nil {
		return j.of(j.checks[:n]), j.of(j.checks[n:])
	}
	first, rest = j, j
	first.Keys, rest.Keys = j.Keys[:n], j.Keys[n:]
	return first, rest
}

func checkedKeys(checks []*outcome.Check) []string {
	keys := make([]string, len(checks))
	for i, c := range checks {
		keys[i] = c.Key
	}
	return keys
}

// inBatches writes a job's keys in batches of even size, as large as the source now takes, so that none is locked for
// long. A shard that is down fails only its own keys. Any other failure ends the job.
func (r *Refresher) inBatches(ctx context.Context, rest job) (total outcome.Counts, failure error) {
	for rest.size() > 0 && (failure == nil || errors.Is(failure, redisconn.ErrShardDown)) {
		batches := 1 + (rest.size()-1)/r.batchSize(rest.Keyspace)
		var next job
		next, rest = rest.cut(1 + (rest.size()-1)/batches)
		counts, err := r.withTicket(ctx, next)
		total.Add(counts)
		failure = cmp.Or(err, r.paceDeletes(ctx, next.Why, counts), failure)
		if rest.size() > 0 {
			failure = cmp.Or(ctx.Err(), failure)
		}
	}
	total[outcome.Failed] += rest.size()
	return total, failure
}

// withTicket writes one batch. The ticket comes before any lock, so that no app waits for our turn at the source.
func (r *Refresher) withTicket(ctx context.Context, j job) (outcome.Counts, error) {
	if j.Ticket == nil {
		priority, waiting := budget.Refresh, ctx
		switch {
		case j.Why.Policy().Background:
			priority = budget.Bulk
		case j.Keyspace.Loader != nil && slices.Contains([]intent.Reason{intent.Committed, intent.Deleted}, j.Why):
			var cancel func()
			waiting, cancel = context.WithTimeout(ctx, loaderPatience)
			defer cancel()
		}
		t, err := r.opts.Sources[j.Keyspace].Budget().Acquire(waiting, priority)
		if err != nil {
			return outcome.Counts{outcome.Failed: j.size()}, cmp.Or(ctx.Err(), errLoaderBusy)
		}
		defer t.Release()
		j.Ticket = t
	}
	return r.run(ctx, j, (*batch).write)
}

// paceDeletes waits for as long as the deletes of some background work call for.
func (r *Refresher) paceDeletes(ctx context.Context, why intent.Reason, counts outcome.Counts) error {
	if !why.Policy().Background {
		return nil
	}
	return r.deletes.WaitN(ctx, min(counts[outcome.Deleted]+counts[outcome.Nulled], r.deletes.Burst()))
}

// write chooses the protocol that a batch's reason calls for.
func (b *batch) write(ctx context.Context, j job) error {
	switch {
	case j.Why == intent.Promote:
		return b.promote(ctx, j.Keys)
	case j.Why.Policy().Rewraps:
		return b.demote(ctx, j.Keys, j.Why)
	case b.ks.AppWrites():
		return b.request(ctx, j.keys(), j.Why)
	case j.Rows != nil:
		if err := b.describe(ctx); err != nil {
			return err
		}
		return b.fill(ctx, j.Rows, j.Why, j.Reread)
	case j.Why.Policy().Refreshes:
		missing, err := b.refresh(ctx, j.keys(), j.Why)
		if j.Why == intent.Due {
			b.opts.Retry(b.ks, b.unsettled, retryWithin)
		}
		return cmp.Or(err, b.loadAndFill(ctx, missing, j.Why))
	default:
		return b.fillAbsent(ctx, j.keys(), j.Why)
	}
}
