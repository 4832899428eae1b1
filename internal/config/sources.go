package config

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Source is one database server.
type Source struct {
	Name string // "" for the mysql or the postgres block's
	sqldb.Options
}

// Kind is a kind of database, by the name of its block.
type Kind string

// The kinds.
const (
	MySQL    Kind = "mysql"
	Postgres Kind = "postgres"
)

// KindOf returns the kind that a DSN is written for.
func KindOf(dsn string) Kind {
	if postgres.IsDSN(dsn) {
		return Postgres
	}
	return MySQL
}

// Kind returns the kind of database.
func (s Source) Kind() Kind { return KindOf(s.DSN) }

func (s Source) syntax() sqltext.Syntax {
	if s.Kind() == Postgres {
		return sqltext.Postgres
	}
	return sqltext.FromUser
}

// Block returns the path of the block that has the server's settings, such as "mysql" or "source.crm".
func (s Source) Block() string {
	if s.Name == "" {
		return string(s.Kind())
	}
	return "source." + s.Name
}

// Sources returns the servers that some keyspace uses. The others are never connected to.
func (c *Config) Sources() (used []Source) {
	for _, s := range append([]Source{{Options: c.Database}}, c.named...) {
		if len(c.All.On(s.Name)) > 0 {
			used = append(used, s)
		}
	}
	return used
}

// Followed returns the servers that some keyspace follows.
func (c *Config) Followed() []Source {
	return slices.DeleteFunc(c.Sources(), func(s Source) bool { return len(c.FollowedOn(s.Name)) == 0 })
}

// FollowedOn returns the keyspaces that follow one server.
func (c *Config) FollowedOn(source string) keyspace.Set { return c.All.On(source).Followed() }

// declared is a Source as the file has it, used or not.
type declared struct {
	Source
	dsn *setting
	sql sqltext.Syntax // known from the block's name, even if its DSN is wrong
}

// readSources returns the server of the mysql or the postgres block, written or not, and then those of the source blocks.
func readSources(root *section) []declared {
	my, pg := root.block("mysql"), root.block("postgres")
	sources := []declared{readServer(my, "", MySQL)}
	if pg.present {
		sources[0] = readServer(pg, "", Postgres)
	}
	if pg.present && my.present {
		pg.fail(`there is a mysql block too; make one of the two a block like source "crm" { dsn = … }, and give its keyspaces source = "crm"`)
	}
	for name, s := range root.named("source", "crm") {
		d := readServer(s, string(name), "")
		d.dsn.required(`dsn = env("CRM_DSN")`)
		sources = append(sources, d)
	}
	return sources
}

// readSource reads which server a keyspace uses, and how long its queries may run there. It returns how SQL is written for that.
func readSource(s *section, k *keyspace.Keyspace, sources []declared) sqltext.Syntax {
	v := s.get("source").onlyIf(s.get("query").written() || s.hasBlock("follow") || !s.hasBlock("loader"), "a query or follow")
	k.Source = v.name("")
	i := slices.IndexFunc(sources, func(d declared) bool { return d.Name == k.Source })
	if i < 0 {
		cure := "add a block source " + show(k.Source) + " { dsn = … }, or remove this to use the " + sources[0].Block() + " block"
		var names []string
		for _, d := range sources[1:] {
			names = append(names, d.Name)
		}
		if names != nil {
			cure = suggest(k.Source, names)
		}
		v.reject(k.Source, "there is no such source; %s", cure)
	}
	k.QueryTimeout = readTimeout(s.get("query_timeout"), sources[max(i, 0)].QueryTimeout)
	return sources[max(i, 0)].sql
}

// readServer reads a block for one kind of database or, if that is "", for the kind that its DSN is of.
func readServer(s *section, name string, kind Kind) declared {
	dsn := s.get("dsn")
	options := sqldb.Options{
		DSN:                 strings.TrimSpace(dsn.name("")),
		MaxConnections:      s.get("max_connections").integer(4, 1, 1000),
		MaxQueriesPerSecond: s.get("max_queries_per_second").number(200, 0, 1e6),
		QueryTimeout:        readTimeout(s.get("query_timeout"), keyspace.DefaultQueryTimeout),
		TLS:                 readTLS(s.block("tls")),
	}
	d := declared{Source: Source{name, options}, dsn: dsn}
	if cmp.Or(kind, d.Kind()) == MySQL {
		checkMySQL(dsn, options.DSN)
		return d
	}
	d.sql, d.Publication = sqltext.Postgres, s.get("publication").name("")
	if err := postgres.CheckDSN(options.DSN); dsn.ok() && err != nil {
		dsn.fail("%v", err)
	}
	return d
}

func checkMySQL(dsn *setting, text string) {
	switch fault := dsnFault(text); {
	case !dsn.ok():
	case postgres.IsDSN(text):
		dsn.fail("it is a DSN of PostgreSQL's; call the block postgres")
	case pastedPostgres.MatchString(text):
		dsn.fail(`it is not as PostgreSQL's own tools take it; write it like "postgres://user:password@host:5432/database"`)
	case fault != "":
		dsn.fail(`%s; write it like "user:password@tcp(host:3306)/database"`, fault)
	default:
		if parsed, _ := parseDSN(text); parsed.Net == "unix" {
			dsn.p.sockets = append(dsn.p.sockets, parsed.Addr)
		}
		if err := mysql.CheckDSN(text); err != nil {
			dsn.fail("%v", err)
		}
	}
}

// readTimeout has an upper bound because a load holds a connection, and its keys' locks, for that long.
func readTimeout(v *setting, def time.Duration) time.Duration {
	limit := v.duration(def, 100*time.Millisecond)
	if limit > 10*time.Minute {
		v.reject(limit.String(), `it is too long; use "10m" or less`)
		return def
	}
	return limit
}

var pastedPostgres = regexp.MustCompile(`(?i)^(jdbc:)?postgres[a-z0-9+]*://`)

var urlScheme = regexp.MustCompile(`(?i)^(jdbc:)?[a-z][a-z0-9+]*://`)

// dsnFault does not pass the driver's errors on: they quote parts of the DSN, and in a malformed
// DSN any part may be the password.
func dsnFault(dsn string) string {
	if urlScheme.MatchString(dsn) {
		return "it is a URL or a JDBC string, which the driver does not take"
	}
	cfg, err := parseDSN(dsn)
	if err == nil && slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, cfg.Net) {
		return ""
	}
	if query := strings.LastIndex(dsn, "?"); err != nil && query >= 0 {
		if _, err := parseDSN(dsn[:query]); err == nil {
			return "a parameter after its ? is not valid (a / in one is written %2F)"
		}
	}
	return "it is not a DSN, which needs tcp(…) or unix(…) round the address and a / after it"
}

// parseDSN turns the driver's panic on the parameter "strict" into an error.
func parseDSN(dsn string) (cfg *driver.Config, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("unsupported parameter")
		}
	}()
	return driver.ParseDSN(dsn)
}
