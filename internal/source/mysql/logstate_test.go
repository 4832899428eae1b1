package mysql_test

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
	. "github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// logState asks about the log for a keyspace of the table t in some databases.
func (f *fixture) logState(schema string) LogState {
	f.t.Helper()
	keys := must(keyspace.ParseTemplate("t:<id>", false))(f.t)
	follow := &keyspace.Follow{Tables: []keyspace.FollowedTable{{Schema: schema, Name: "t"}}}
	return must(f.server.LogState(f.t.Context(), f.ticket, keyspace.Set{{Keys: keys, Follow: follow}}))(f.t)
}

func wantFault(t *testing.T, st LogState, text string, fatal bool) {
	t.Helper()
	if len(st.Faults) != 1 || !strings.Contains(st.Faults[0].Error(), text) || st.Faults[0].Fatal != fatal {
		t.Errorf("got the faults %v, want only %q, fatal %v", st.Faults, text, fatal)
	}
}

func TestLogStateSaysWhatStandsInTheWayOfFollowing(t *testing.T) {
	t.Parallel()
	without := &fixture{DB: testenv.DatabaseOn(t, testenv.MySQL(t)), t: t}
	without.connect(without.DSN)
	wantFault(t, without.logState(""), "set log_bin", true)

	server := testenv.MySQL(t, servers.Binlog("--binlog-ignore-db=scratch", "--log-slave-updates=OFF")...)
	f := &fixture{DB: testenv.DatabaseOn(t, server), t: t}
	f.Do("CREATE USER follower@'127.0.0.1'")
	f.Do("GRANT SELECT ON " + f.Name + ".* TO follower@'127.0.0.1'")
	dsn := strings.Replace(f.DSN, "root", "follower", 1)
	f.connect(dsn)
	wantFault(t, f.logState(""), "GRANT REPLICATION CLIENT", true)

	f.Do("GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO follower@'127.0.0.1'")
	f.connect(dsn)
	st := f.logState("")
	if st.Faults != nil || st.Database != f.Name || st.End.Server == "" || !st.OrderedCommits {
		t.Errorf("a server that can be followed has the state %+v", st)
	}
	f.Do("CREATE TABLE t (id INT PRIMARY KEY)")
	end, _, err := f.server.LogEnd(t.Context(), f.ticket, st)
	testenv.Must(t, err)
	if end.Server != st.End.Server || end.Compare(st.End) <= 0 {
		t.Errorf("after a write, the log's end went from %#v to %#v", st.End, end)
	}
	f.Do("CREATE DATABASE scratch")
	f.Do("CREATE TABLE scratch.t (id INT PRIMARY KEY)")
	f.Do("GRANT SELECT ON scratch.t TO follower@'127.0.0.1'")
	wantFault(t, f.logState("scratch"), "binlog_ignore_db", true)

	f.Do("SET GLOBAL binlog_format = MIXED")
	wantFault(t, f.logState(""), "binlog_format = ROW", false)
	f.Do("SET GLOBAL binlog_format = ROW")

	primary := testenv.MySQL(t, servers.Binlog("--server-id=2")...)
	_, port, _ := strings.Cut(primary.Addr, ":")
	if st.MariaDB {
		f.Do("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = " + port)
	} else {
		f.Do("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_PORT = " + port)
	}
	f.Do("START REPLICA")
	testenv.Eventually(t, "the replica is noticed", func() bool { return f.logState("").Faults != nil })
	wantFault(t, f.logState(""), "is a replica", true)

	// A promotion leaves the settings of a replica behind. They must not count, whether or not the user may see them.
	f.Do("STOP REPLICA")
	for _, dsn := range []string{dsn, f.DSN} {
		f.connect(dsn)
		st = f.logState("")
		if _, err := f.server.ReplicaDelay(t.Context(), f.ticket, st); st.Faults != nil || err != nil {
			t.Errorf("a promoted primary has the faults %v, and its delay the error %v", st.Faults, err)
		}
	}
	f.Do("SET GLOBAL read_only = ON")
	wantFault(t, f.logState(""), "is a replica", true)
}
