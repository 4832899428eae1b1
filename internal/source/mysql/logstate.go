package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const erNeedsPrivilege = 1227

var errNoLog = problem.New("the server keeps no binlog; set log_bin and binlog_format = ROW in its configuration, and restart it")

// LogState is what a server says of its binlog.
type LogState struct {
	MariaDB  bool
	Version  string
	Database string          // the DSN's
	End      source.Position // zero if there is no binlog, or no grant to ask

	OrderedCommits bool   // commits become visible in the log's order
	GTIDs          bool   // every commit has a name that a query can wait for
	RowImage       string // FULL, NOBLOB or MINIMAL
	LogsCascades   bool   // the rows that a foreign key changes are in the log

	Faults []LogFault

	statusQuery  string // the one that this server knows
	replicaQuery string // likewise; "" unless it is a replica, and the user may ask
	readOnly     bool
}

// LogFault is a setting or a missing grant that stands in the way of following the binlog.
type LogFault struct {
	problem.Problem
	Grant string // the GRANT that cures it, if one does, up to its TO
	Fatal bool   // following is impossible, or would silently miss changes
}

func (f LogFault) Unwrap() error { return f.Problem }

// MissingGrant is the fault of a user who lacks some privileges.
func MissingGrant(cause, privileges string, fatal bool) LogFault {
	grant := "GRANT " + privileges + " ON *.*"
	return LogFault{Problem: problem.New("%s; %s to it", cause, grant), Grant: grant, Fatal: fatal}
}

// logStatus is the row of SHOW MASTER STATUS.
type logStatus struct {
	File     string `db:"File"`
	Position uint64 `db:"Position"`
	Only     string `db:"Binlog_Do_DB"`
	Ignored  string `db:"Binlog_Ignore_DB"`
}

// LogState asks whether the binlog can be followed for some keyspaces. The error is only for a failure to ask.
func (s *Server) LogState(ctx context.Context, t *budget.Ticket, followed keyspace.Set) (LogState, error) {
	var st LogState
	var err error
	st.Version, st.Database, err = s.versionAndDatabase(ctx, t)
	if err != nil {
		return st, err
	}
	settings, err := s.logSettings(ctx, t)
	if err != nil {
		return st, err
	}
	st.MariaDB = isMariaDB(st.Version)
	st.OrderedCommits = settings["binlog_order_commits"] != "OFF"
	st.GTIDs = st.MariaDB || settings["gtid_mode"] == "ON"
	st.RowImage = settings["binlog_row_image"]
	st.LogsCascades = !st.MariaDB && atLeast(st.Version, 9, 6) && settings["innodb_native_foreign_keys"] != "ON"
	st.statusQuery = "SHOW MASTER STATUS"
	if !st.MariaDB && atLeast(st.Version, 8, 2) {
		st.statusQuery = "SHOW BINARY LOG STATUS"
	}
	if settings["log_bin"] != "ON" {
		st.Faults = []LogFault{{Problem: errNoLog, Fatal: true}}
		return st, nil
	}
	if format := settings["binlog_format"]; format != "ROW" {
		st.Faults = append(st.Faults, LogFault{Problem: problem.New(
			"binlog_format is %s, so a write may be logged without its rows, and each one that is starts a resync; "+
				"set binlog_format = ROW on the server, and have the apps reconnect", format)})
	}

	var status logStatus
	st.End, status, err = s.logEnd(ctx, t, st)
	if hasNumber(err, erNeedsPrivilege) {
		st.Faults = append(st.Faults, MissingGrant("the MySQL user may not ask where the binlog ends", "REPLICATION CLIENT, REPLICATION SLAVE", true))
		return st, nil
	}
	if err != nil {
		return st, err
	}
	for _, schema := range followedSchemas(followed, st.Database) {
		st.checkFilters(status, schema)
	}
	st.readOnly = settings["read_only"] != "OFF"
	err = s.checkReplica(ctx, t, &st, settings["log_slave_updates"] == "ON" || settings["log_replica_updates"] == "ON")
	return st, err
}

// LogEnd returns the place where the next commit will be logged. st is what LogState last returned.
func (s *Server) LogEnd(ctx context.Context, t *budget.Ticket, st LogState) (source.Position, error) {
	end, _, err := s.logEnd(ctx, t, st)
	return end, err
}

// logEnd asks both of its questions on one connection, since a name can lead to another server at any time.
func (s *Server) logEnd(ctx context.Context, t *budget.Ticket, st LogState) (end source.Position, status logStatus, err error) {
	identity := "SELECT @@server_uuid"
	if st.MariaDB {
		identity = "SELECT CONCAT(@@GLOBAL.server_id, '@', @@hostname, ':', @@port)"
	}
	var rows []logStatus
	err = s.Run(ctx, t, "", s.limit, func(ctx context.Context) (bool, error) {
		conn, err := s.db.Unsafe().Connx(ctx)
		if err != nil {
			return true, err
		}
		defer conn.Close()
		if err := conn.GetContext(ctx, &end.Server, identity); err != nil {
			return true, err
		}
		rows = nil
		return true, conn.SelectContext(ctx, &rows, st.statusQuery)
	})
	if err == nil && len(rows) == 0 {
		err = errNoLog
	}
	if err != nil {
		return source.Position{}, status, err
	}
	end.File, end.Offset = rows[0].File, rows[0].Position
	return end, rows[0], nil
}

func (st *LogState) addFatal(format string, args ...any) {
	st.Faults = append(st.Faults, LogFault{Problem: problem.New(format, args...), Fatal: true})
}

// checkFilters adds a fault if the server leaves a schema out of its log. The schema may end in *.
func (st *LogState) checkFilters(status logStatus, schema string) {
	names := func(list string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), keyspace.FollowedTable{Schema: schema}.InSchema)
	}
	switch {
	case status.Only != "" && !names(status.Only):
		st.addFatal("binlog_do_db leaves the database %q out of the binlog; add it there, and restart the server", schema)
	case status.Only == "" && status.Ignored != "" && names(status.Ignored): // the server ignores this list if it has the other
		st.addFatal("binlog_ignore_db leaves the database %q out of the binlog; remove it from there, and restart the server", schema)
	}
}

// logSettings uses SHOW, which passes over the names that a server does not know.
func (s *Server) logSettings(ctx context.Context, t *budget.Ticket) (map[string]string, error) {
	return s.Variables(ctx, t, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', "+
		"'binlog_order_commits', 'gtid_mode', 'log_slave_updates', 'log_replica_updates', 'innodb_native_foreign_keys', 'read_only')")
}

func (s *Server) versionAndDatabase(ctx context.Context, t *budget.Ticket) (version, database string, err error) {
	var rows []struct {
		Version  string         `db:"v"`
		Database sql.NullString `db:"d"`
	}
	err = s.Select(ctx, t, &rows, "SELECT VERSION() AS v, DATABASE() AS d")
	if len(rows) == 0 {
		return "", "", err
	}
	return rows[0].Version, rows[0].Database.String, err
}

// followedSchemas returns the schemas that follow blocks name, or leave to the DSN.
func followedSchemas(followed keyspace.Set, database string) []string {
	var schemas []string
	for _, ks := range followed.Followed() {
		if len(ks.Follow.Tables) == 0 {
			schemas = append(schemas, database)
		}
		for _, table := range ks.Follow.Tables {
			schemas = append(schemas, inDatabase(table, database).Schema)
		}
	}
	slices.Sort(schemas)
	return slices.DeleteFunc(slices.Compact(schemas), func(schema string) bool { return schema == "" })
}

func isMariaDB(version string) bool { return strings.Contains(version, "MariaDB") }

func atLeast(version string, major, minor int) bool {
	var has [2]int
	_, _ = fmt.Sscanf(version, "%d.%d", &has[0], &has[1]) // what cannot be read counts as old
	return slices.Compare(has[:], []int{major, minor}) >= 0
}
