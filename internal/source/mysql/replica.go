package mysql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/internal/source/budget"
)

// replicaStatus is a row of SHOW REPLICA STATUS, under its old names or its new. NULL means that it has stopped.
type replicaStatus struct {
	BehindMaster sql.NullInt64 `db:"Seconds_Behind_Master"`
	BehindSource sql.NullInt64 `db:"Seconds_Behind_Source"`
}

// checkReplica notes whether the server is a replica, and adds its faults as one.
func (s *Server) checkReplica(ctx context.Context, t *budget.Ticket, st *LogState, logsUpdates bool) error {
	query, setting := "SHOW SLAVE STATUS", "log_slave_updates"
	switch {
	case st.MariaDB:
		query = "SHOW ALL SLAVES STATUS"
	case atLeast(st.Version, 8, 1):
		query, setting = "SHOW REPLICA STATUS", "log_replica_updates"
	}
	var sources []replicaStatus
	err := s.Select(ctx, t, &sources, query)
	replica, denied := len(sources) > 0, st.MariaDB && hasNumber(err, erNeedsPrivilege)
	if replica {
		st.replicaQuery = query
	}
	if denied { // it has a grant of its own there, which a primary does not need
		var status map[string]string
		status, err = s.Variables(ctx, t, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Slaves_running', 'Slave_running')")
		for _, running := range status {
			replica = replica || running != "0" && running != "OFF"
		}
	}
	switch {
	case replica && !logsUpdates:
		st.addFatal("the server is a replica that leaves replicated changes out of its binlog; set %s = ON in its configuration, and restart it", setting)
	case denied && (replica || st.readOnly):
		st.Faults = append(st.Faults, MissingGrant("the server seems to be a replica, and the MySQL user may not ask how far behind it is, "+
			"so the lag leaves that out", "SLAVE MONITOR", false))
	}
	return err
}

// Replica reports whether the server is a replica that can be asked for its delay.
func (st LogState) Replica() bool { return st.replicaQuery != "" }

// ReplicaDelay returns how far a replica says it is behind. st is what LogState last returned.
func (s *Server) ReplicaDelay(ctx context.Context, t *budget.Ticket, st LogState) (delay time.Duration, err error) {
	var sources []replicaStatus
	err = s.Select(ctx, t, &sources, st.replicaQuery)
	for _, status := range sources {
		// A server that takes writes may have been promoted, and have kept its settings as a replica.
		if !status.BehindMaster.Valid && !status.BehindSource.Valid && st.readOnly {
			return 0, errors.New("the server is a replica that is not replicating; START REPLICA, or point mysql.dsn at the primary")
		}
		delay = max(delay, time.Duration(max(status.BehindMaster.Int64, status.BehindSource.Int64))*time.Second)
	}
	return delay, err
}
