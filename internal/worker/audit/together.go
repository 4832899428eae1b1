package audit

import (
	"cmp"
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// rider is an audit that shares its scan with others.
type rider struct {
	*audit
	drawn   sampler
	failure error
}

// do takes a step, unless an earlier one has failed.
func (r *rider) do(step func() error) {
	if r.failure == nil {
		r.failure = step()
	}
}

// RunAll is Run for several keyspaces of one Redis. They share a scan, since one for a single keyspace costs Redis as
// much. An audit that fails stops no other. It hands yield each report, in order.
func RunAll(ctx context.Context, all []Options, yield func(i int, r Report, err error)) {
	if len(all) == 0 {
		return
	}
	riders, keyspaces := make([]*rider, len(all)), make([]*keyspace.Keyspace, len(all))
	for i, opts := range all {
		r := &rider{audit: begin(opts)}
		r.drawn = sampler{size: opts.Sample, check: func(keys []string) error {
			err := r.first(ctx, unread(keys))
			boundSuspects(ctx, riders)
			return cmp.Or(err, r.failure)
		}}
		riders[i], keyspaces[i] = r, opts.Keyspace
	}
	scanErr := ScanPages(ctx, all[0].Store, matchOf(keyspaces...), all[0].MaxDuty, func(page []string) error {
		for _, r := range riders {
			r.do(func() error { return eachEntry(ctx, r.Store, r.Keyspace, page, r.MaxDuty, r.drawn.offer) })
		}
		if slices.ContainsFunc(riders, func(r *rider) bool { return r.failure == nil }) {
			return nil
		}
		return riders[0].failure
	})
	for _, r := range riders { // before any is settled, so that all suspects wait out their grace together
		r.report.Cached, r.failure = r.drawn.seen, cmp.Or(r.failure, scanErr)
		r.do(r.drawn.flush)
	}
	for i, r := range riders {
		r.do(func() error { return r.settle(ctx, 0) })
		if r.Filter != nil {
			r.do(func() error { return r.realKeys(ctx) })
		}
		yield(i, r.report, r.failure)
	}
}

// boundSuspects keeps the suspects of all audits together to maxSuspects, by settling those of the audit with the most.
func boundSuspects(ctx context.Context, riders []*rider) {
	for {
		var fullest *rider
		total := 0
		for _, r := range riders {
			if r.failure != nil {
				continue
			}
			if total += r.suspects.Len(); fullest == nil || r.suspects.Len() > fullest.suspects.Len() {
				fullest = r
			}
		}
		if total <= maxSuspects {
			return
		}
		fullest.failure = fullest.settle(ctx, fullest.suspects.Len()-1)
	}
}
