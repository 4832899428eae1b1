package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
	"github.com/cache-stoker/stoker/internal/worker/members"
)

// finders find the keys that a source's changes affect without naming them: a family's members, and other spellings of an id.
type finders struct {
	families  *members.Finder
	spellings members.Spellings
}

func (e *Engine) newFinders(followed keyspace.Set, log hclog.Logger) finders {
	scan := e.Config.Scan
	spellings := members.NewSpellings(members.Options{
		Store: e.Store, Log: log, MaxBytes: scan.MaxIndexBytes / 4, MaxDuty: scan.MaxDuty,
		Keyspaces: followed.Where((*keyspace.Keyspace).HasSpellings),
	}, e.checkSpellings)
	families := members.New(members.Options{
		Store: e.Store, Log: log.Named("families"), MaxBytes: scan.MaxIndexBytes, MaxDuty: scan.MaxDuty,
		Keyspaces: followed.Where(func(ks *keyspace.Keyspace) bool { return ks.Keys.Family() }),
		Scan: func(ctx context.Context, match string, visit func([]string) error) error {
			return audit.ScanPages(ctx, e.Store, match, scan.MaxDuty, visit)
		},
		SomeExpire: func(ks *keyspace.Keyspace) bool { return e.evidence.Of(ks).SomeExpire() },
		NoteExpiring: func(ctx context.Context, ks *keyspace.Keyspace) {
			e.evidence.NoteRows(ks, judge.ExpiringMember)
			_ = e.evidence.Save(ctx, ks) // or else the next instance has to see one for itself
		},
	})
	return finders{families, spellings}
}

// checkSpellings implements members.Check. A pause stops it, as it does the follower.
func (e *Engine) checkSpellings(ctx context.Context, ks *keyspace.Keyspace, keys []string) error {
	ctx, done := e.pause.interrupt(ctx)
	defer done()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	checks := outcome.ChecksOf(keys)
	for i := range checks {
		checks[i].Turn = outcome.Recheck
	}
	_, err := e.refresher.Submit(ctx, intent.Work{Keyspace: ks, Why: intent.Committed, Checks: checks, Unnamed: true})
	if err == nil && slices.ContainsFunc(checks, func(c outcome.Check) bool { return !c.Settled() }) {
		return errors.New("some changed keys could not be written")
	}
	return err
}

// families implements follow.Families.
type families struct{ *members.Finder }

func (families) Starting(err error) bool { return errors.Is(err, members.ErrScanning) }

func (f families) State(ks *keyspace.Keyspace) follow.FamilyState {
	return follow.FamilyState(f.Finder.State(ks))
}
