package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
	"github.com/cache-stoker/stoker/internal/worker/members"
)

// newFinder returns what finds the members of the families among some followed keyspaces.
func (e *Engine) newFinder(followed keyspace.Set, log hclog.Logger) *members.Finder {
	return members.New(members.Options{
		Store: e.Store, Log: log, MaxBytes: e.Config.Scan.MaxIndexBytes, MaxDuty: e.Config.Scan.MaxDuty,
		Keyspaces: slices.DeleteFunc(slices.Clone(followed), func(ks *keyspace.Keyspace) bool { return !ks.Keys.Family() }),
		Scan: func(ctx context.Context, match string, visit func([]string) error) error {
			return audit.ScanPages(ctx, e.Store, match, e.Config.Scan.MaxDuty, visit)
		},
		SomeExpire: func(ks *keyspace.Keyspace) bool { return e.evidence.Of(ks).SomeExpire() },
		NoteExpiring: func(ctx context.Context, ks *keyspace.Keyspace) {
			e.evidence.NoteRows(ks, judge.ExpiringMember)
			_ = e.evidence.Save(ctx, ks) // or else the next instance has to see one for itself
		},
	})
}

// families implements follow.Families.
type families struct{ *members.Finder }

func (families) Starting(err error) bool { return errors.Is(err, members.ErrScanning) }

func (f families) State(ks *keyspace.Keyspace) follow.FamilyState {
	return follow.FamilyState(f.Finder.State(ks))
}
