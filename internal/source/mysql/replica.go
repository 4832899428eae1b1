package mysql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// erFunctionRefuses is how Group Replication's functions fail on a member that is not in its group's majority.
const erFunctionRefuses = 1123

// ErrCutOff says that a server gets no changes, so that a log that stands still proves nothing. It may be a replica
// that has stopped, a member that has left its group, or the old primary after a switchover.
var ErrCutOff = problem.New("the server is read-only and is not replicating, so it may lack the latest changes; " +
	"start its replication, or point mysql.dsn at the primary")

// replication is how a server gets the changes that are made on others.
type replication struct {
	running bool // some source's changes are being applied
	stopped bool // it has a source whose changes are not
	delay   time.Duration
}

// replicaStatus is a row of SHOW REPLICA STATUS, under its old names or its new. NULL means that it has stopped.
type replicaStatus struct {
	BehindMaster sql.NullInt64 `db:"Seconds_Behind_Master"`
	BehindSource sql.NullInt64 `db:"Seconds_Behind_Source"`
}

// checkReplica notes whether the server is a replica, and adds its faults as one.
func (s *Server) checkReplica(ctx context.Context, t *budget.Ticket, st *LogState) error {
	r, err := s.replication(ctx, t, *st)
	if st.MariaDB && hasNumber(err, erNeedsPrivilege) { // it has a grant of its own there, which a primary does not need
		st.delayHidden = true
		r, err = s.replication(ctx, t, *st)
	}
	if err != nil {
		return err
	}
	st.hasSources = r.running || r.stopped
	err = s.judgeReplication(*st, r)
	st.CutOff = errors.Is(err, ErrCutOff)
	if fault, ok := errors.AsType[LogFault](err); ok {
		st.Faults = append(st.Faults, fault)
	} else if st.delayHidden && r.running {
		st.Faults = append(st.Faults, MissingGrant("the server is a replica, and the MySQL user may not ask how far behind it is, "+
			"so the lag leaves that out", "SLAVE MONITOR", false))
	}
	return nil
}

// ReplicaDelay returns how far the server says it is behind those on which changes are made. It fails if changes do
// not reach its log at all. st is what LogState last returned.
func (s *Server) ReplicaDelay(ctx context.Context, t *budget.Ticket, st LogState) (time.Duration, error) {
	r, err := s.replication(ctx, t, st)
	if err != nil {
		return 0, err
	}
	return r.delay, s.judgeReplication(st, r)
}

// Replica reports whether changes may be made on another server, so that ReplicaDelay is worth asking.
func (st LogState) Replica() bool { return st.hasSources || st.ReadOnly }

// judgeReplication says why changes do not reach a server's log, or returns nil. A source that has stopped counts only
// on a read-only server: one that takes writes may have been promoted, and have kept its settings as a replica.
func (s *Server) judgeReplication(st LogState, r replication) (err error) {
	setting := "log_slave_updates"
	if !st.MariaDB && atLeast(st.Version, 8, 1) {
		setting = "log_replica_updates"
	}
	switch {
	case !st.logsUpdates && (r.running || r.stopped && st.ReadOnly):
		err = unlogged("the server is a replica that leaves replicated changes out of its binlog; set %s = ON in its configuration, and restart it", setting)
	case st.ReadOnly && (r.stopped || !r.running):
		err = ErrCutOff
	}
	if err != nil && st.ReadOnly { // after a switchover, only a new connection leads to the new primary
		s.Reconnect()
	}
	return err
}

func (s *Server) replication(ctx context.Context, t *budget.Ticket, st LogState) (r replication, err error) {
	if st.delayHidden {
		status, err := s.Variables(ctx, t, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		return replication{running: st.inGalera || status["slaves_running"] != "0"}, err
	}
	query := "SHOW SLAVE STATUS"
	switch {
	case st.MariaDB:
		query = "SHOW ALL SLAVES STATUS"
	case atLeast(st.Version, 8, 1):
		query = "SHOW REPLICA STATUS"
	}
	var sources []replicaStatus
	if err := s.Select(ctx, t, &sources, query); err != nil {
		return r, err
	}
	r.running = st.inGalera // a node that has left its cluster refuses queries
	for _, status := range sources {
		running := status.BehindMaster.Valid || status.BehindSource.Valid
		r.running, r.stopped = r.running || running, r.stopped || !running
		r.delay = max(r.delay, time.Duration(max(status.BehindMaster.Int64, status.BehindSource.Int64))*time.Second)
	}
	if !st.hasGroup || !st.ReadOnly {
		return r, nil
	}
	inGroup, err := s.inGroup(ctx, t, st)
	if inGroup { // a source that has stopped is then the business of the group's primary
		r.running, r.stopped = true, false
	}
	return r, err
}

// inGroup reports whether a member of Group Replication gets its group's changes. SHOW REPLICA STATUS leaves those
// out, and performance_schema needs a grant. This function needs none, and refuses unless the member is online.
func (s *Server) inGroup(ctx context.Context, t *budget.Ticket, st LogState) (bool, error) {
	if !atLeast(st.Version, 8, 0, 16) { // there is no way to ask
		return true, nil
	}
	var protocol []string
	err := s.Select(ctx, t, &protocol, "SELECT group_replication_get_communication_protocol()")
	if hasNumber(err, erFunctionRefuses) {
		return false, nil
	}
	return err == nil, err
}
