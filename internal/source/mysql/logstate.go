package mysql

import (
	"cmp"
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

var errNoLog = unlogged("the server keeps no binlog; set log_bin and binlog_format = ROW in its configuration, and restart it")

// LogState is what a server says of its binlog.
type LogState struct {
	MariaDB  bool
	Version  string
	Database string          // the DSN's
	End      source.Position // zero if there is no binlog, or no grant to ask
	ReadOnly bool
	CutOff   bool // see ErrCutOff

	OrderedCommits bool   // commits become visible in the log's order
	AwaitsReplicas bool   // a commit is logged, and then waits for a replica; or will as soon as that is switched on
	GTIDs          bool   // every commit has a name that a query can wait for
	RowImage       string // FULL, NOBLOB or MINIMAL
	LogsCascades   bool   // the rows that a foreign key changes are in the log
	Filtered       bool   // some databases are left out

	Faults []LogFault
	Doubts []LogDoubt

	statusQuery string // the one that this server knows
	ignoresCase bool   // in the names of databases

	hasSources  bool // it replicates, or is set up to
	hasGroup    bool // it is set up for Group Replication
	inGalera    bool
	logsUpdates bool // replicated changes are in its own log
	delayHidden bool // the user may not ask for its status as a replica
}

// LogFault is a setting or a missing grant that stands in the way of following the binlog.
type LogFault struct {
	problem.Problem
	Grant string // the GRANT that cures it, if one does, up to its TO
	Fatal bool   // following is impossible, or would silently miss changes

	loses bool // changes are being left out of the log
}

func unlogged(format string, args ...any) LogFault {
	return LogFault{Problem: problem.New(format, args...), Fatal: true, loses: true}
}

// MissingGrant is the fault of a user who lacks some privileges.
func MissingGrant(cause, privileges string, fatal bool) LogFault {
	grant := "GRANT " + privileges + " ON *.*"
	return LogFault{Problem: problem.New("%s; %s to it", cause, grant), Grant: grant, Fatal: fatal}
}

func (f LogFault) Unwrap() error { return f.Problem }

// Is matches source.ErrLost if no cure will bring the changes that are made meanwhile into the log.
func (f LogFault) Is(target error) bool { return f.loses && target == source.ErrLost }

// logStatus is the row of SHOW MASTER STATUS.
type logStatus struct {
	File     string `db:"File"`
	Position uint64 `db:"Position"`
	Only     string `db:"Binlog_Do_DB"`
	Ignored  string `db:"Binlog_Ignore_DB"`
	readOnly bool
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
	st.AwaitsReplicas = cmp.Or(settings["rpl_semi_sync_source_wait_point"], settings["rpl_semi_sync_master_wait_point"]) == "AFTER_SYNC"
	st.GTIDs = st.MariaDB || settings["gtid_mode"] == "ON"
	st.RowImage = settings["binlog_row_image"]
	st.LogsCascades = !st.MariaDB && atLeast(st.Version, 9, 6) && settings["innodb_native_foreign_keys"] != "ON"
	st.ignoresCase = settings["lower_case_table_names"] != "0"
	st.logsUpdates = settings["log_slave_updates"] == "ON" || settings["log_replica_updates"] == "ON"
	st.hasGroup, st.inGalera = settings["group_replication_group_name"] != "", settings["wsrep_on"] == "ON"
	st.statusQuery = "SHOW MASTER STATUS"
	if !st.MariaDB && atLeast(st.Version, 8, 2) {
		st.statusQuery = "SHOW BINARY LOG STATUS"
	}
	if settings["log_bin"] != "ON" {
		st.Faults = []LogFault{errNoLog}
		return st, nil
	}
	if engine := settings["binlog_storage_engine"]; engine != "" { // since MariaDB 12.3
		st.Faults = []LogFault{unlogged("binlog_storage_engine is %s, and such a binlog cannot be read by file and offset, as Stoker does; "+
			"remove that setting and restart the server, or follow a replica that lacks it", engine)}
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
		s.Reconnect() // a session keeps the global privileges that it began with
		return st, nil
	}
	if err != nil {
		return st, err
	}
	st.ReadOnly = status.readOnly
	if err := s.checkFilters(ctx, t, &st, status, followed); err != nil {
		return st, err
	}
	err = s.checkReplica(ctx, t, &st)
	return st, err
}

// LogEnd returns the place where the next commit will be logged, and whether the server is now read-only. st is what
// LogState last returned.
func (s *Server) LogEnd(ctx context.Context, t *budget.Ticket, st LogState) (end source.Position, readOnly bool, err error) {
	end, status, err := s.logEnd(ctx, t, st)
	return end, status.readOnly, err
}

// Identity returns the SQL expression whose value is the Server of a position in this log.
func (st LogState) Identity() string {
	if st.MariaDB {
		return "CONCAT(@@GLOBAL.server_id, '@', @@hostname, ':', @@port)"
	}
	return "@@server_uuid"
}

// logEnd asks both of its questions on one connection, since a name can lead to another server at any time.
func (s *Server) logEnd(ctx context.Context, t *budget.Ticket, st LogState) (end source.Position, status logStatus, err error) {
	var readOnly string // a number, or since MariaDB 12 a word
	var rows []logStatus
	err = s.Run(ctx, t, "", s.limit, func(ctx context.Context) (bool, error) {
		conn, err := s.db.Unsafe().Connx(ctx)
		if err != nil {
			return true, err
		}
		defer conn.Close()
		if err := conn.QueryRowContext(ctx, "SELECT "+st.Identity()+", @@GLOBAL.read_only").Scan(&end.Server, &readOnly); err != nil {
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
	rows[0].readOnly = readOnly != "0" && readOnly != "OFF"
	return end, rows[0], nil
}

// logSettings uses SHOW, which passes over the names that a server does not know.
func (s *Server) logSettings(ctx context.Context, t *budget.Ticket) (map[string]string, error) {
	return s.Variables(ctx, t, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', "+
		"'binlog_order_commits', 'gtid_mode', 'log_slave_updates', 'log_replica_updates', 'innodb_native_foreign_keys', "+
		"'binlog_storage_engine', 'lower_case_table_names', 'group_replication_group_name', 'wsrep_on', "+
		"'rpl_semi_sync_source_wait_point', 'rpl_semi_sync_master_wait_point')")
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
	s.mariaDB.Store(isMariaDB(rows[0].Version))
	return rows[0].Version, rows[0].Database.String, err
}

func isMariaDB(version string) bool { return strings.Contains(version, "MariaDB") }

func atLeast(version string, least ...int) bool {
	var has [3]int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &has[0], &has[1], &has[2]) // what cannot be read counts as old
	return slices.Compare(has[:], least) >= 0
}
