package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/sqltext"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// database is a source and the one ticket that all the checks share.
type database struct {
	*mysql.Server
	source    config.Source
	keyspaces keyspace.Set // those that use it

	ticket *budget.Ticket
	user   string         // as GRANT names it
	log    mysql.LogState // zero unless a keyspace has follow
}

// surveySources checks the servers side by side, so that one that is down holds up no other. It returns the
// tables that can be read.
func (r *Report) surveySources(ctx context.Context, cfg *config.Config) []*table {
	reports, tables := make([]Report, len(cfg.Sources())), make([][]*table, len(cfg.Sources()))
	var wg sync.WaitGroup
	for i, src := range cfg.Sources() {
		wg.Go(func() {
			tables[i] = reports[i].surveyMySQL(ctx, &database{source: src, keyspaces: cfg.All.On(src.Name)})
		})
	}
	wg.Wait()
	for i, src := range cfg.Sources() {
		r.addFrom(src, reports[i])
	}
	return slices.Concat(tables...)
}

// addFrom adds the findings on one server, which speak of the mysql block, in the terms of its own block.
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

// surveyMySQL checks one server and each query on it.
func (r *Report) surveyMySQL(ctx context.Context, db *database) (tables []*table) {
	var err error
	db.Server, err = mysql.Open(db.source.Options, nil)
	if err == nil {
		defer db.Close()
		db.ticket, err = db.Budget().Acquire(ctx, budget.Bulk)
	}
	if err == nil {
		defer func() { db.ticket.Release() }() // it may be another by then
		err = r.server(ctx, db)
	}
	if err != nil {
		db.fail(r.on("mysql"), err)
		return nil
	}
	r.grants(ctx, db, len(db.keyspaces.Followed()) > 0)
	r.binlog(ctx, db)
	for _, ks := range db.keyspaces {
		if ks.Query == "" {
			r.follow(ctx, db, ks)
		} else if tb := r.survey(ctx, db, ks); tb != nil {
			tables = append(tables, tb)
		}
	}
	return tables
}

func (r *Report) server(ctx context.Context, db *database) error {
	var rows []struct {
		Version     string `db:"version"`
		User        string `db:"user"`
		ReadOnly    string `db:"read_only"`
		Connections int    `db:"connections"`
	}
	err := db.Select(ctx, db.ticket, &rows, `SELECT VERSION() AS version, CURRENT_USER() AS user, @@read_only AS read_only,
		IF(@@max_user_connections > 0, @@max_user_connections, @@max_connections) AS connections`)
	if err != nil {
		return err
	}
	t, s := r.on("mysql"), rows[0]
	at := max(strings.LastIndex(s.User, "@"), 0)
	db.user = fmt.Sprintf("'%s'@'%s'", s.User[:at], strings.TrimPrefix(s.User[at:], "@"))
	t.ok("%s, as %s", s.Version, db.user)
	unfollowed := len(db.keyspaces.Followed()) < len(db.keyspaces) // a follower corrects an old row when the replica catches up
	if unfollowed && s.ReadOnly != "0" && s.ReadOnly != "OFF" {
		t.add(Warning, "the server is read-only, as a replica is, and a replica that lags puts old rows in the cache", "point mysql.dsn at the primary")
	}
	connections := db.source.MaxConnections
	if len(db.keyspaces.Followed()) > 0 {
		connections++ // the binlog's stream
	}
	if connections > s.Connections {
		t.add(Warning, fmt.Sprintf("the server gives this user %s, and Stoker may open %d", counted(s.Connections, "connection"), connections),
			"lower mysql.max_connections")
	}
	return nil
}

// privilegesIn returns the privileges in a line of SHOW GRANTS. Only they may be shown: MariaDB puts the
// password's hash in the rest.
func privilegesIn(grant string) (privileges []string) {
	words := sqltext.Nest(grant, sqltext.FromServer)
	grantsRole, everyoneHasIt := !words.Has("on"), strings.HasSuffix(grant, " TO PUBLIC")
	if !words.At(0).Is("grant") || grantsRole || everyoneHasIt {
		return nil
	}
	for _, privilege := range words[1:words.Find("on")].Split(",") {
		privileges = append(privileges, privilege.String()) // without its list of columns
	}
	return privileges
}

// grants looks for privileges that Stoker has no use for. The queries show those that it lacks.
func (r *Report) grants(ctx context.Context, db *database, follows bool) {
	t, useful, needed := r.on("grants"), []string{"USAGE", "SELECT", "SHOW VIEW"}, "SELECT"
	if follows { // MariaDB shows REPLICATION CLIENT as one or both of the monitors
		useful = append(useful, "REPLICATION SLAVE", "REPLICATION CLIENT", "BINLOG MONITOR", "SLAVE MONITOR")
		needed = "SELECT, REPLICATION CLIENT and REPLICATION SLAVE"
	}
	var grants, extra []string
	if err := db.Select(ctx, db.ticket, &grants, "SHOW GRANTS"); err != nil {
		t.add(Skipped, oneLine(err), "see for yourself that the user has only "+needed)
		return
	}
	for _, grant := range grants {
		for _, privilege := range privilegesIn(grant) {
			if !slices.Contains(useful, privilege) && !slices.Contains(extra, privilege) {
				extra = append(extra, privilege)
			}
		}
	}
	if len(extra) == 0 {
		t.ok("the user can only read")
		return
	}
	t.add(Warning, "the user has privileges that Stoker never needs, such as "+strings.Join(extra[:min(len(extra), 3)], ", "),
		"give Stoker a user of its own with only "+needed)
}

// fail reports a query's error with its cure.
func (db *database) fail(t topic, err error) {
	text, cure := db.diagnose(err)
	t.add(Problem, text, cure)
}

func (db *database) diagnose(err error) (text, cure string) {
	text, cure = oneLine(err), "see that MySQL is up, and that mysql.dsn has its address"
	var number uint16
	if answer, ok := errors.AsType[*driver.MySQLError](err); ok {
		number, cure = answer.Number, "run the query in a console as this user, and correct it"
	}
	switch {
	case errors.Is(err, source.ErrConfig) || errors.Is(err, sqldb.ErrBlocked):
		p := problem.Of(err)
		text, cure = p.Cause, cmp.Or(p.Cure, cure)
	case number == 1045 || number == 1698:
		cure = "correct the user and password in mysql.dsn"
	case number == 1044:
		cure = "correct the database in mysql.dsn, or grant the user SELECT on its tables"
	case number == 1049:
		cure = "correct the database in mysql.dsn"
	case number == 1142 || number == 1143:
		cure = "correct the table's name, or GRANT SELECT on it TO " + db.user
	case number == 1146:
		cure = "correct the table's name, or the database in mysql.dsn"
	case number == 1969 || number == 3024:
		text, cure = problem.Of(err).Cause, "make the query quicker, with an index or fewer rows, or raise query_timeout"
	case number != 0 && db.user == "":
		cure = "see that the server lets this user connect from this machine"
	}
	return text, cure
}
