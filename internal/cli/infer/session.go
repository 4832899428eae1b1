package infer

import (
	"context"
	"errors"
	"regexp"
	"sync"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/database"
)

// session is what all drafts of one run share. Several patterns can be drafted in it at once.
type session struct {
	Options
	config *config.Config // for its limits, which are the defaults
	redis  *redisconn.Store
	db     *database.Server

	pattern  keyspace.Template // the options', if they have one
	catalog  []*listedTable
	chosen   *listedTable // the options' table, if they have one
	keys     []string     // the sample, sorted
	coverage string       // says how much of Redis that is
	groups   []*group
	endings  map[string]bool // of the tables' names
	tried    map[bool]int    // patterns, by whether they name a table
	logs     sync.Map        // tryLog's answers, by the databases that they are for

	mu          sync.Mutex
	unpublished keyspace.Set // those whose changes PostgreSQL does not send
}

// connect checks the options by loading a draft that has nothing else yet, connects as that says, and lists the tables and the keys.
func connect(ctx context.Context, opts Options) (s *session, err error) {
	s = &session{Options: opts, endings: map[string]bool{}, tried: map[bool]int{}}
	if opts.Key != "" {
		if s.pattern, err = keyspace.ParsePattern(opts.Key, false); err != nil {
			return nil, inputErrorf("the key pattern: %w", err)
		}
	}
	blank := newDraft(opts, match{table: &table{name: "blank"}, placement: placement{keys: noID}})
	if s.config, err = opts.load(keyspaceBlock("blank", blank.body())); err != nil {
		return nil, inputError{err}
	}
	if s.db, err = database.Open(s.config.Database, nil); err != nil {
		return nil, err
	}
	if s.redis, err = redisconn.Connect(ctx, s.config.Redis); err != nil {
		s.db.Close()
		return nil, err
	}
	if err = s.listTables(ctx); err == nil {
		s.groups, s.coverage, err = s.findGroups(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	s.redis.Close()
	s.db.Close()
}

var place = regexp.MustCompile(`(?m)^draft:\d+: (keyspace\.[^ ]*\.)?`)

// load reads some drafted keyspaces, whose lines the user has not seen.
func (o Options) load(keyspaces string) (*config.Config, error) {
	cfg, err := config.Parse("draft", []byte(o.serverBlocks(withSecrets)+keyspaces))
	if err != nil {
		return nil, errors.New(place.ReplaceAllString(err.Error(), ""))
	}
	return cfg, nil
}

func (d *draft) parse(body string) (*keyspace.Keyspace, error) {
	cfg, err := d.load(keyspaceBlock(d.label(), body))
	if err != nil {
		return nil, err
	}
	return cfg.All[0], nil
}

// read runs some queries within the budget.
func read[T any](ctx context.Context, s *session, queries func(*budget.Ticket) (T, error)) (result T, err error) {
	err = s.db.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
		result, err = queries(t)
		return err
	})
	return result, err
}
