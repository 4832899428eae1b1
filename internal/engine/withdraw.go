package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/timing"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// actOnEvidence returns a pass that does what a change in a keyspace's evidence calls for: it withdraws the entries
// whose format is contradicted, and makes up for the work that a hold has kept back.
func (l *leader) actOnEvidence() func(context.Context) error {
	var resynced, refilled time.Time // the evidence that was last acted on
	began := l.Store.Now()           // a reload may have stated the format
	refills := rate.NewLimiter(rate.Every(catchUpEvery), catchUpBurst)
	return func(ctx context.Context) error {
		ctx, done := l.pause.interrupt(ctx)
		defer done()
		v, leftOld := l.evidence.Of(l.ks), l.evidence.LeftOld(l.ks)
		if v.State == judge.Stated {
			v.Since = timing.Later(v.Since, began)
		}
		switch {
		case ctx.Err() != nil:
		case l.evidence.ToWithdraw(l.ks) && l.ks.Loader == nil: // whose entries could not be told from the app's
			return l.withdraw(ctx)
		case !v.Writable():
		case leftOld.After(resynced):
			if err := l.requestSince(ctx, l.ks, jobs.Resync, timing.Later(leftOld, v.Since), "entries were left old while the keyspace was held"); err != nil {
				return err
			}
			resynced = leftOld
		case v.Since.After(refilled) && refills.Tokens() >= 1:
			decided, err := l.refillIfHeldBack(ctx, v.Since, refills)
			if decided {
				refilled = v.Since
			}
			return err
		}
		return nil
	}
}

// refillIfHeldBack asks for a prewarm if the last began on less evidence than there has been since some time. While one
// is unfinished it decides nothing, since a request would make that one start again.
func (l *leader) refillIfHeldBack(ctx context.Context, since time.Time, refills *rate.Limiter) (decided bool, err error) {
	j, scheduled := jobs.New(l.Store, l.ks, jobs.Prewarm)
	r, err := j.Load(ctx)
	if err != nil || scheduled && r.Unfinished != nil {
		return false, err
	}
	heldBack := r.Last != nil && (countsOf(r.Last)[outcome.Held] > 0 || l.evidence.Withdrawn(l.ks).After(r.Last.Began))
	if !scheduled || !heldBack {
		return true, nil
	}
	refills.Allow()
	err = j.Request(ctx, since, "more of the format is known")
	return err == nil, err
}

// withdraw deletes the entries that Stoker has written in a format that the app's own now contradict.
func (l *leader) withdraw(ctx context.Context) error {
	began, total := l.Store.Now(), 0
	err := audit.ScanPages(ctx, l.Store, keyspace.Glob(l.ks.Keys.Prefix()), l.Config.Scan.MaxDuty, func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool { _, ours := l.ks.ID(key); return !ours })
		if !l.evidence.ToWithdraw(l.ks) {
			return errNoLongerHeld
		}
		counts, err := l.submit(ctx, l.ks, intent.Withdraw, keys)
		total += counts[outcome.Deleted]
		return err
	})
	if total > 0 {
		l.log.Warn("the entries that Stoker wrote are withdrawn, since the app's contradict their format", "deleted", total)
	}
	if err == nil {
		l.evidence.NoteWithdrawn(l.ks, began)
	}
	if errors.Is(err, errNoLongerHeld) || ctx.Err() != nil {
		return nil
	}
	return err
}

var errNoLongerHeld = errors.New("the keyspace is no longer held")
