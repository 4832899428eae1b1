package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/database"
	"github.com/cache-stoker/stoker/internal/source/loader"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// openSources gives each database server and each loader its budget, and each keyspace its source. It connects to none.
func (e *Engine) openSources() error {
	e.servers, e.budgets = map[string]*database.Server{}, map[string]*budget.Budget{}
	for _, src := range e.Config.Sources() {
		server, err := database.Open(src.Options, func(label keyspace.Label, took time.Duration, err error) {
			for _, o := range e.Observers {
				o.Query(label, took, err)
			}
			e.Health.Tried(health.Server{Kind: health.Kind(src.Kind()), Name: src.Name}, string(label), err)
		})
		if err != nil {
			return errors.Join(err, e.closeSources())
		}
		e.servers[src.Name], e.budgets[src.Block()] = server, server.Budget()
	}
	for _, ks := range e.Config.Keyspaces {
		if ks.Loader == nil {
			e.spaces[ks].source = e.table(ks)
			continue
		}
		l := loader.New(ks, func(took time.Duration, err error) {
			for _, o := range e.Observers {
				o.Request(ks.Label, took, err)
			}
			e.Health.Tried(health.Server{Kind: health.Loader, Name: string(ks.Label)}, "", err)
		})
		e.spaces[ks].source, e.budgets[loaderName(ks)] = l, l.Budget()
	}
	return nil
}

func loaderName(ks *keyspace.Keyspace) string { return "loader." + string(ks.Label) }

func (e *Engine) closeSources() (failure error) {
	for _, server := range e.servers {
		failure = errors.Join(failure, server.Close())
	}
	for _, s := range e.spaces {
		if l, ok := s.source.(*loader.Loader); ok {
			l.Close()
		}
	}
	return failure
}

// LogIn opens a session with one of the configuration's database servers.
func (e *Engine) LogIn(ctx context.Context, source string) error { return e.servers[source].LogIn(ctx) }

func (e *Engine) table(ks *keyspace.Keyspace) *sqldb.Table { return e.servers[ks.Source].Table(ks) }

// Lister returns what lists a keyspace's ids, or nil if it has no query.
func (e *Engine) Lister(ks *keyspace.Keyspace) source.Lister {
	if ks.Query == "" {
		return nil
	}
	return e.table(ks)
}

// Budgets returns the state of each source's budget, under a name such as "mysql", "source.crm" or "loader.page".
func (e *Engine) Budgets() map[string]budget.State {
	states := make(map[string]budget.State, len(e.budgets))
	for name, b := range e.budgets {
		states[name] = b.State()
	}
	for _, ks := range e.Config.Keyspaces {
		if state, ok := states[loaderName(ks)]; ok { // a loader keeps to its rate itself
			state.QueriesPerSecond = ks.Loader.MaxRequestsPerSecond
			states[loaderName(ks)] = state
		}
	}
	return states
}

// bySource groups the keyspaces whose values come under one budget.
func (e *Engine) bySource() map[*budget.Budget]keyspace.Set {
	groups := map[*budget.Budget]keyspace.Set{}
	for _, ks := range e.Config.Keyspaces {
		b := e.spaces[ks].source.Budget()
		groups[b] = append(groups[b], ks)
	}
	return groups
}
