package main

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// mariaDB implements server.
type mariaDB struct {
	*servers.MySQL
	db      *sql.DB
	version string
}

// startMySQL starts an empty server, in place of any that the lab had.
func (l *lab) startMySQL(ctx context.Context, args ...string) error {
	started, err := servers.StartMySQL(append(args, "--innodb-buffer-pool-size=1G", "--innodb-log-file-size=256M")...)
	if err != nil {
		return err
	}
	l.stopMySQL()
	m := &mariaDB{MySQL: started}
	l.mysql = m
	if m.db, err = createDatabase(ctx, m, ""); err != nil {
		return err
	}
	l.use(m, m.db)
	if err := m.db.QueryRowContext(ctx, "SELECT VERSION()").Scan(&m.version); err != nil {
		return err
	}
	if !strings.Contains(m.version, "MariaDB") {
		return fmt.Errorf("the benchmarks need MariaDB's seq_1_to_N tables, and this server is MySQL %s", m.version)
	}
	m.version, _, _ = strings.Cut(m.version, "-")
	return nil
}

func (l *lab) stopMySQL() {
	if l.mysql == nil {
		return
	}
	if l.mysql.db != nil {
		_ = l.mysql.db.Close()
	}
	l.mysql.Stop()
}

func (m *mariaDB) traits() traits {
	return traits{
		block: "mysql", addr: m.Addr, dsn: m.DSN(database), schema: database, client: "mysql",
		bareLoop: baseline.BinlogLoop, logLibrary: "go-mysql",
		following: baseline.FollowingBinlog, debeziumFollowing: "Connected to binlog",
	}
}

func (m *mariaDB) cpu() (time.Duration, error) { return cpuOf(m.PID()) }

func (m *mariaDB) queries(ctx context.Context) (int, error) { return shop.Queries(ctx, m.db) }

func (m *mariaDB) rowsRead(ctx context.Context) (n int, err error) {
	err = m.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Rows_read'").Scan(new(string), &n)
	return n, err
}

func (m *mariaDB) dropLogs(ctx context.Context) error {
	return shop.Execute(ctx, m.db, "FLUSH BINARY LOGS", "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
}

// printSets leaves it to the client to supply each command's last newline.
func (m *mariaDB) printSets(query string) (*exec.Cmd, error) {
	commands := fmt.Sprintf(`SELECT CONCAT('*3\r\n$3\r\nSET\r\n$', LENGTH(k), '\r\n', k, '\r\n$', LENGTH(v), '\r\n', v, '\r') FROM (
		SELECT CONCAT('%s', id) AS k, CONCAT('{"expire_time":', UNIX_TIMESTAMP() + %d + id %% 180, ',"value":{"id":', id, ',"name":', JSON_QUOTE(name),
			',"price":', price, ',"stock":', stock, ',"description":', JSON_QUOTE(description), '}}') AS v
		FROM (%s) AS product) AS entry`, shop.Prefix, longTTL/time.Second, query)
	host, port, err := net.SplitHostPort(m.Addr)
	return exec.Command("mysql", "--no-defaults", "--host", host, "--port", port, "--user", "root",
		"--batch", "--raw", "--quick", "--skip-column-names", "--execute", commands, database), err
}
