package engine

import (
	"context"
	"fmt"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/database"
)

// Fault is a part of a configuration that fails: a server, its log of changes, or a keyspace's query.
type Fault struct {
	Part string // the same in every configuration that has the part
	Err  error
}

// TrySource tries one source of a configuration that is not running yet: the login, the log of changes, and each
// keyspace's query. During a pause it only logs in, since the tables may be in the middle of a migration.
func TrySource(ctx context.Context, cfg *config.Config, src config.Source, paused bool) (faults []Fault) {
	failed := func(part string, err error) []Fault {
		if src.Name != "" {
			err = fmt.Errorf("%s: %w", src.Block(), err)
		}
		return append(faults, Fault{src.Block() + " " + part, err})
	}
	server, err := database.Open(src.Options, nil)
	if err != nil {
		return failed("server", err)
	}
	defer func() { _ = server.Close() }()
	err = server.LogIn(ctx)
	if err != nil {
		return failed("server", err)
	}
	if paused {
		return faults
	}
	for _, followed := range cfg.FollowedOn(src.Name).ByFeed() {
		err := server.Changes(followed, nil).Try(ctx)
		if err != nil && ctx.Err() == nil {
			faults = failed("changes", fmt.Errorf("follow: %w", err))
		}
	}
	t, err := server.Budget().Acquire(ctx, budget.Refresh)
	if err != nil {
		return faults
	}
	defer t.Release()
	for _, ks := range cfg.Keyspaces.On(src.Name) {
		if ks.Query == "" {
			continue
		}
		_, err := server.Table(ks).Describe(ctx, t)
		if ctx.Err() != nil { // running out of time is no fault of this keyspace's
			break
		}
		if err != nil {
			part := "keyspace " + string(ks.Label)
			faults = append(faults, Fault{part, fmt.Errorf("%s: %w", part, err)})
		}
	}
	return faults
}
