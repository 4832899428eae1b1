package check

import (
	"context"
	"strings"

	"github.com/cache-stoker/stoker/internal/source/postgres"
)

// postgres checks the server and the user.
func (r *Report) postgres(ctx context.Context, db *database) error {
	var rows []struct {
		Version, User          string
		Standby, Super, Writes bool
		Connections            int
	}
	err := db.Select(ctx, db.ticket, &rows, `SELECT 'PostgreSQL ' || current_setting('server_version') AS version, quote_ident(rolname) AS user,
			pg_is_in_recovery() AS standby, rolsuper AS super,
			CASE WHEN rolconnlimit >= 0 THEN rolconnlimit ELSE current_setting('max_connections')::int END AS connections,
			EXISTS (SELECT FROM pg_class WHERE relkind IN ('r', 'p') AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE')) AS writes
		FROM pg_roles WHERE rolname = current_user`)
	if err != nil {
		return err
	}
	s := rows[0]
	db.user = s.User
	r.session(db, s.Version, s.Standby, s.Connections)
	cure := "give Stoker a user of its own with only SELECT"
	if len(db.logged()) > 0 {
		cure += " and REPLICATION"
	}
	switch t := r.on("grants"); {
	case s.Super:
		t.add(Warning, "the user is a superuser", cure)
	case s.Writes:
		t.add(Warning, "the user may write to some tables, which Stoker never needs", cure)
	default:
		t.ok("the user can only read")
	}
	return nil
}

func (db *database) cureOnPostgres(err error) string {
	switch code := postgres.Code(err); {
	case code == "":
		return "see that PostgreSQL is up, and that " + db.source.Block() + ".dsn has its address"
	case strings.HasPrefix(code, "28"):
		return "correct the user and password in " + db.source.Block() + ".dsn, and see that pg_hba.conf lets it in from this machine"
	case code == "3D000":
		return "correct the database in " + db.source.Block() + ".dsn"
	case db.user == "":
		return "see that the server lets this user connect from this machine, and knows the DSN's parameters"
	case code == "42501":
		return "GRANT SELECT on the table, and USAGE on its schema, TO " + db.user + "; if it has row security, which would hide rows from Stoker, ALTER ROLE " + db.user + " BYPASSRLS"
	case code == "42P01":
		return "correct the table's name, with its schema if that is not in the user's search_path"
	default:
		return runItYourself
	}
}
