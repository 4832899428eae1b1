package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Source is one MySQL server.
type Source struct {
	Name string // "" for the mysql block's
	sqldb.Options
}

// Block returns the path of the block that has the server's settings, such as "mysql" or "source.crm".
func (s Source) Block() string {
	if s.Name == "" {
		return "mysql"
	}
	return "source." + s.Name
}

// Sources returns the servers that some keyspace uses. The others are never connected to.
func (c *Config) Sources() (used []Source) {
	for _, s := range append([]Source{{Options: c.MySQL}}, c.named...) {
		if len(c.All.On(s.Name)) > 0 {
			used = append(used, s)
		}
	}
	return used
}

// Followed returns the servers whose binlogs some keyspace follows.
func (c *Config) Followed() []Source {
	return slices.DeleteFunc(c.Sources(), func(s Source) bool { return len(c.FollowedOn(s.Name)) == 0 })
}

// FollowedOn returns the keyspaces that follow one server's binlog.
func (c *Config) FollowedOn(source string) keyspace.Set { return c.All.On(source).Followed() }

// declared is a Source as the file has it, used or not.
type declared struct {
	Source
	dsn *setting
}

// readSources returns the mysql block's server, written or not, and then those of the source blocks.
func readSources(root *section) []declared {
	sources := []declared{readMySQL(root.block("mysql"), "")}
	for name, s := range root.named("source", "crm") {
		d := readMySQL(s, string(name))
		d.dsn.required(`dsn = env("CRM_DSN")`)
		sources = append(sources, d)
	}
	return sources
}

// readSource reads which server a keyspace uses, and how long its queries may run there.
func readSource(s *section, k *keyspace.Keyspace, sources []declared) {
	v := s.get("source").onlyIf(k.UsesMySQL() || k.Loader == nil, "a query or follow")
	k.Source = v.name("")
	i := slices.IndexFunc(sources, func(d declared) bool { return d.Name == k.Source })
	if i < 0 {
		cure := "add a block source " + show(k.Source) + " { dsn = … }, or remove this to use the mysql block"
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
}

func readMySQL(s *section, name string) declared {
	dsn := s.get("dsn")
	options := sqldb.Options{
		DSN:                 strings.TrimSpace(dsn.name("")),
		MaxConnections:      s.get("max_connections").integer(4, 1, 1000),
		MaxQueriesPerSecond: s.get("max_queries_per_second").number(200, 0, 1e6),
		QueryTimeout:        readTimeout(s.get("query_timeout"), keyspace.DefaultQueryTimeout),
		TLS:                 readTLS(s.block("tls")),
	}
	if fault := dsnFault(options.DSN); dsn.ok() && fault != "" {
		dsn.fail(`%s; write it like "user:password@tcp(host:3306)/database"`, fault)
	} else if fault == "" {
		if parsed, err := parseDSN(options.DSN); err == nil && parsed.Net == "unix" {
			dsn.p.sockets = append(dsn.p.sockets, parsed.Addr)
		}
		if err := mysql.CheckDSN(options.DSN); dsn.ok() && err != nil {
			dsn.fail("%v", err)
		}
	}
	return declared{Source{name, options}, dsn}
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
