package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// contenderRole tells the contenders' queries from the lab's. Debezium's postgres.properties names it too.
const contenderRole = "contender"

// postgres implements server.
type postgres struct {
	*servers.Postgres
	db      *sql.DB
	version string
}

// startPostgres starts an empty server, which lasts until the benchmark ends.
func (l *lab) startPostgres(ctx context.Context) error {
	started, err := servers.StartPostgres("shared_buffers=1GB", "shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track_utility=off")
	if err != nil {
		return err
	}
	p := &postgres{Postgres: started}
	l.postgres = p
	if p.db, err = createDatabase(ctx, p, "postgres"); err != nil {
		return err
	}
	if err := p.db.QueryRowContext(ctx, "SELECT split_part(current_setting('server_version'), ' ', 1)").Scan(&p.version); err != nil {
		return err
	}
	return shop.Execute(ctx, p.db, "CREATE EXTENSION pg_stat_statements", "CREATE ROLE "+contenderRole+" LOGIN SUPERUSER")
}

// stopPostgres returns the lab to MariaDB.
func (l *lab) stopPostgres() {
	if l.postgres == nil {
		return
	}
	l.killChildren()
	if l.postgres.db != nil {
		_ = l.postgres.db.Close()
	}
	l.postgres.Stop()
	l.postgres = nil
	l.use(l.mysql, l.mysql.db)
}

func (p *postgres) traits() traits {
	return traits{
		block: "postgres", addr: p.Addr, schema: "public", client: "psql",
		dsn:      fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", contenderRole, p.Addr, database),
		bareLoop: baseline.WALLoop, logLibrary: "pglogrepl",
		following: baseline.FollowingWAL, debeziumFollowing: "Processing messages",
	}
}

// cpu sums over the server's processes. The time of one that ends moves to its parent's account, so a sum during
// which that happened is taken again.
func (p *postgres) cpu() (time.Duration, error) {
	for {
		before, err := p.children()
		if err != nil {
			return 0, err
		}
		total, sumErr := cpuWithEndedChildren(append(strings.Fields(before), strconv.Itoa(p.PID())))
		if after, err := p.children(); err != nil {
			return 0, err
		} else if after == before {
			return total, sumErr
		}
	}
}

func (p *postgres) children() (string, error) {
	pids, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", p.PID()))
	return string(pids), err
}

func cpuWithEndedChildren(pids []string) (total time.Duration, err error) {
	const tick = 10 * time.Millisecond // as procfs takes it to be
	for _, text := range pids {
		pid, _ := strconv.Atoi(text)
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
	}
	return total, nil
}

// queries counts the contenders' statements that read a table, and so leaves out those that only set a session up.
// PostgreSQL's other counters lag by seconds.
func (p *postgres) queries(ctx context.Context) (n int, err error) {
	err = p.db.QueryRowContext(ctx, "SELECT COALESCE(sum(calls), 0) FROM pg_stat_statements(showtext => false) "+
		"WHERE userid = '"+contenderRole+"'::regrole AND shared_blks_hit + shared_blks_read > 0").Scan(&n)
	return n, err
}

// statisticsLag is how long a session that has gone idle may keep its counts of rows to itself.
const statisticsLag = 10 * time.Second

func (p *postgres) rowsRead(ctx context.Context) (n int, err error) {
	err = p.db.QueryRowContext(ctx,
		"SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)").Scan(&n)
	return n, err
}

// dropLogs drops Debezium's slot, which outlasts it. The server may not have noticed yet that a slot's reader has ended.
func (p *postgres) dropLogs(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		var inUse int
		err := p.db.QueryRowContext(ctx, "SELECT count(*) FROM pg_replication_slots WHERE active OR temporary").Scan(&inUse)
		if err == nil && inUse == 0 {
			return shop.Execute(ctx, p.db, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
		}
		if err == nil {
			err = loop.Sleep(ctx, pollEvery)
		}
		if err != nil {
			return fmt.Errorf("waiting for the replication slots to be free: %w", err)
		}
	}
}

// printSets leaves it to the client to supply each command's last newline. OFFSET keeps the server from working out
// each value twice, and without FETCH_COUNT psql would print nothing until it held every row.
func (p *postgres) printSets(query string) (*exec.Cmd, error) {
	commands := fmt.Sprintf(`SELECT concat(E'*3\r\n$3\r\nSET\r\n$', octet_length(k), E'\r\n', k, E'\r\n$', octet_length(v), E'\r\n', v, E'\r') FROM (
		SELECT concat('%s', id) AS k, concat('{"expire_time":', %d + id %% 180, ',"value":{"id":', id, ',"name":', to_json(name),
			',"price":', price, ',"stock":', stock, ',"description":', to_json(description), '}}') AS v
		FROM (%s) AS product OFFSET 0) AS entry`, shop.Prefix, time.Now().Add(longTTL).Unix(), query)
	psql, err := servers.PostgresProgram("psql")
	return exec.Command(psql, "--no-psqlrc", "--no-align", "--tuples-only", "--set", "FETCH_COUNT=1000", "--command", commands, p.traits().dsn), err
}
