package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// mysql checks the server, the user and the binlog.
func (r *Report) mysql(ctx context.Context, db *database) error {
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
	s := rows[0]
	at := max(strings.LastIndex(s.User, "@"), 0)
	db.user = fmt.Sprintf("'%s'@'%s'", s.User[:at], strings.TrimPrefix(s.User[at:], "@"))
	r.session(db, s.Version, s.ReadOnly != "0" && s.ReadOnly != "OFF", s.Connections)
	r.grants(ctx, db)
	r.binlog(ctx, db)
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
func (r *Report) grants(ctx context.Context, db *database) {
	t, useful, needed := r.on("grants"), []string{"USAGE", "SELECT", "SHOW VIEW"}, "SELECT"
	if len(db.logged()) > 0 { // MariaDB shows REPLICATION CLIENT as one or both of the monitors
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

func (db *database) cureOnMySQL(err error) string {
	cure := "see that MySQL is up, and that mysql.dsn has its address"
	var number uint16
	if answer, ok := errors.AsType[*driver.MySQLError](err); ok {
		number, cure = answer.Number, runItYourself
	}
	switch {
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
	case number != 0 && db.user == "":
		cure = "see that the server lets this user connect from this machine"
	}
	return cure
}
