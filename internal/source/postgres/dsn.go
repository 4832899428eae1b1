package postgres

import (
	"cmp"
	"crypto/tls"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cache-stoker/stoker/internal/problem"
)

const dialTimeout = 3 * time.Second

// errDSN stands in for the driver's errors, which can quote a mistyped DSN's password.
var errDSN = problem.New("the PostgreSQL DSN is not valid, or names a file that cannot be read; " +
	"write it like postgres://user:password@host:5432/database, with any of @ / ? # %% in the password percent-encoded")

var startOfDSN = regexp.MustCompile(`^(?:postgres(?:ql)?://|(?:host|port|dbname|user|password|service|sslmode)\s*=)`)

// IsDSN reports whether a DSN is meant for PostgreSQL: it is a URL of that scheme, or pairs such as host=db.
func IsDSN(text string) bool { return startOfDSN.MatchString(text) }

// CheckDSN reports why Open would refuse a DSN. Its error quotes nothing that could be a password.
func CheckDSN(text string) error {
	_, err := parseDSN(text)
	return err
}

func parseDSN(text string) (*pgconn.Config, error) {
	cfg, err := pgconn.ParseConfig(text)
	// A password's bare / or @ would move a part of it into the database's name or the host, which errors show.
	if err != nil || !IsDSN(text) || strings.Contains(cfg.Database+cfg.Host, "@") {
		return nil, errDSN
	}
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, dialTimeout)
	cfg.RuntimeParams["client_encoding"] = "UTF8"
	cfg.RuntimeParams["application_name"] = cmp.Or(cfg.RuntimeParams["application_name"], "stoker")
	delete(cfg.RuntimeParams, "replication")
	return cfg, nil
}

// requireTLS replaces the DSN's sslmode, for each of its hosts.
func requireTLS(cfg *pgconn.Config, settings *tls.Config) {
	forHost := func(host string) *tls.Config {
		own := settings.Clone()
		own.ServerName = cmp.Or(own.ServerName, host)
		return own
	}
	cfg.TLSConfig = forHost(cfg.Host)
	for _, other := range cfg.Fallbacks {
		other.TLSConfig = forHost(other.Host)
	}
}
