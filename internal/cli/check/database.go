package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	databases "github.com/cache-stoker/stoker/internal/source/database"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// database is a source and the one ticket that all the checks share.
type database struct {
	*databases.Server
	source    config.Source
	keyspaces keyspace.Set // those that use it

	ticket *budget.Ticket
	user   string         // as GRANT names it
	home   string         // the schema of the tables that name none
	log    mysql.LogState // zero unless a keyspace follows a binlog
	// gaps are the ways in which PostgreSQL's log, or polling, could miss a keyspace's changes.
	gaps map[*keyspace.Keyspace][]problem.Problem
}

// surveySources checks the servers side by side, so that one that is down holds up no other. It returns the
// tables that can be read.
func (r *Report) surveySources(ctx context.Context, cfg *config.Config) []*table {
	reports, tables := make([]Report, len(cfg.Sources())), make([][]*table, len(cfg.Sources()))
	var wg sync.WaitGroup
	for i, src := range cfg.Sources() {
		wg.Go(func() {
			tables[i] = reports[i].surveyServer(ctx, src, cfg.All.On(src.Name))
		})
	}
	wg.Wait()
	for i, src := range cfg.Sources() {
		r.addFrom(src, reports[i])
	}
	return slices.Concat(tables...)
}

// addFrom adds the findings on one server. Their texts name settings as "mysql.dsn", whatever the kind of database,
// and it puts the server's own block in that place.
func (r *Report) addFrom(src config.Source, findings Report) {
	settings := strings.NewReplacer("mysql.dsn", src.Block()+".dsn", "mysql.max_", src.Block()+".max_")
	for _, f := range findings {
		f.Text, f.Cure = settings.Replace(f.Text), settings.Replace(f.Cure)
		if src.Name != "" && f.Keyspace == "" {
			f.Text = "source " + src.Name + ": " + f.Text
		}
		*r = append(*r, f)
	}
}

// surveyServer checks one server and each query on it.
func (r *Report) surveyServer(ctx context.Context, src config.Source, keyspaces keyspace.Set) (tables []*table) {
	db := &database{source: src, keyspaces: keyspaces, gaps: map[*keyspace.Keyspace][]problem.Problem{}}
	var err error
	db.Server, err = databases.Open(db.source.Options, nil)
	if err == nil {
		defer db.Close()
		db.ticket, err = db.Budget().Acquire(ctx, budget.Bulk)
	}
	if err == nil {
		defer func() { db.ticket.Release() }() // it may be another by then
		db.home, err = db.Home(ctx, db.ticket)
	}
	switch {
	case err != nil:
	case db.Postgres != nil:
		err = r.postgres(ctx, db)
	default:
		err = r.mysql(ctx, db)
	}
	if err != nil {
		db.fail(r.on(string(db.source.Kind())), err)
		return nil
	}
	for _, group := range db.keyspaces.ByFeed() {
		if !db.readsBinlog(group[0]) {
			r.feed(ctx, db, group)
		}
	}
	for _, ks := range db.keyspaces {
		if ks.Query == "" {
			r.follow(ctx, db, ks)
		} else if tb := r.survey(ctx, db, ks); tb != nil {
			tables = append(tables, tb)
		}
	}
	return tables
}

// logged returns the keyspaces that follow the server's log.
func (db *database) logged() keyspace.Set {
	return slices.DeleteFunc(db.keyspaces.Followed(), (*keyspace.Keyspace).Polls)
}

func (db *database) readsBinlog(ks *keyspace.Keyspace) bool { return db.MySQL != nil && !ks.Polls() }

// session reports what a server has said of itself and of the user.
func (r *Report) session(db *database, version string, readOnly bool, mostConnections int) {
	t := r.on(string(db.source.Kind()))
	t.ok("%s, as %s", version, db.user)
	unfollowed := len(db.keyspaces.Followed()) < len(db.keyspaces) // a follower corrects an old row when the replica catches up
	if unfollowed && readOnly {
		t.add(Warning, "the server is read-only, as a replica is, and a replica that lags puts old rows in the cache", "point mysql.dsn at the primary")
	}
	connections := db.source.MaxConnections
	if len(db.logged()) > 0 {
		connections++ // the log's stream
	}
	if connections > mostConnections {
		t.add(Warning, fmt.Sprintf("the server gives this user %s, and Stoker may open %d", counted(mostConnections, "connection"), connections),
			"lower mysql.max_connections")
	}
}

// fail reports a query's error with its cure.
func (db *database) fail(t topic, err error) {
	text, cure := db.diagnose(err)
	t.add(Problem, text, cure)
}

const runItYourself = "run the query in a console as this user, and correct it"

func (db *database) diagnose(err error) (text, cure string) {
	p := problem.Of(err)
	switch {
	case errors.Is(err, source.ErrConfig) || errors.Is(err, sqldb.ErrBlocked):
		return p.Cause, cmp.Or(p.Cure, runItYourself)
	case db.Server != nil && db.Fault(err) == sqldb.TimedOut:
		return p.Cause, "make the query quicker, with an index or fewer rows, or raise query_timeout"
	case db.source.Kind() == config.Postgres:
		return oneLine(err), db.cureOnPostgres(err)
	default:
		return oneLine(err), db.cureOnMySQL(err)
	}
}

// withoutTicket runs work that takes tickets of its own, from a budget that may have only one.
func (db *database) withoutTicket(ctx context.Context, work func(context.Context) error) error {
	db.ticket.Release()
	failure := work(ctx)
	ticket, err := db.Budget().Acquire(ctx, budget.Bulk)
	if err != nil {
		return err
	}
	db.ticket = ticket
	return failure
}
