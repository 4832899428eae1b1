package servers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Postgres is a private PostgreSQL server, whose log has rows.
type Postgres struct {
	Addr string
	*process

	settings []string
}

// StartPostgres starts an empty server and waits until it serves. settings are further ones, such as "wal_level=replica".
// Kill is a crash, which committed rows survive, though nothing is synced to disk.
func StartPostgres(settings ...string) (*Postgres, error) {
	return startPostgres(settings, "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--wal-segsize=4")
}

// StartStandby starts a server that replicates this one, under the name "standby".
func (p *Postgres) StartStandby() (*Postgres, error) {
	return startPostgres(p.settings, "pg_basebackup", "--dbname="+p.DSN("postgres")+"&application_name=standby", "--write-recovery-conf", "--checkpoint=fast")
}

// ReplaceWith crashes the server, and puts a standby of it at its address, as when a name is moved. What the standby had
// not received is lost. The server only reads until Promote.
func (p *Postgres) ReplaceWith(standby *Postgres) error {
	standby.Kill()
	p.Kill()
	p.dir, standby.dir = standby.dir, p.dir
	standby.Stop()
	return p.Restart()
}

// Promote makes a standby a primary, and waits until it takes writes.
func (p *Postgres) Promote() error {
	promote := command(p.dir, filepath.Join(filepath.Dir(p.program), "pg_ctl"), []string{"promote", "--pgdata=data"})
	promote.SysProcAttr.Credential = p.user
	_, err := output(promote)
	return err
}

// Signal sends sig to the server and then to its children, since each connection is a process of its own. It needs Linux's /proc.
func (p *Postgres) Signal(sig os.Signal) error {
	if err := p.process.Signal(sig); err != nil {
		return err
	}
	all, err := os.ReadDir("/proc")
	for _, entry := range all {
		status, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "status"))
		if pid, _ := strconv.Atoi(entry.Name()); pid > 0 && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", p.PID())) {
			_ = syscall.Kill(pid, sig.(syscall.Signal)) // it may have ended
		}
	}
	return err
}

func startPostgres(settings []string, installer string, installerArgs ...string) (*Postgres, error) {
	program, err := PostgresProgram("postgres")
	if err != nil {
		return nil, err
	}
	p, err := unprivileged(program, "stoker-postgres-")
	if err != nil {
		return nil, err
	}
	install := command(p.dir, filepath.Join(filepath.Dir(program), installer), append(installerArgs, "--pgdata=data", "--no-sync"))
	install.SysProcAttr.Credential = p.user
	if _, err := output(install); err != nil {
		p.Stop()
		return nil, err
	}
	// In the file, they give way to ALTER SYSTEM.
	lines := slices.Concat([]string{
		"listen_addresses='" + host + "'", "unix_socket_directories=''", "wal_level=logical", "fsync=off", "full_page_writes=off", "timezone='UTC'",
		"max_connections=300", "max_wal_senders=50", "max_replication_slots=50", "dynamic_shared_memory_type=mmap",
	}, settings)
	if err := os.WriteFile(filepath.Join(p.dir, "data", "postgresql.conf"), []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		p.Stop()
		return nil, err
	}
	p.ready, p.crash, p.halt = "database system is ready to accept", syscall.SIGQUIT, syscall.SIGINT
	p.args = func(port string) ([]string, error) { return []string{"-D", "data", "-p", port}, nil }
	if err := p.start(FreeAddr); err != nil {
		return nil, err
	}
	return &Postgres{Addr: p.addr, process: p, settings: settings}, nil
}

// unprivileged returns a process, with its folder, for a program that refuses to run as root.
func unprivileged(program, folder string) (p *process, err error) {
	p = &process{program: program}
	if p.dir, err = os.MkdirTemp("", folder); err != nil || os.Geteuid() != 0 {
		return p, err
	}
	const nobody = 65534
	p.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	return p, os.Chown(p.dir, nobody, nobody)
}

// DSN returns the address of a database for the superuser, who needs no password.
func (p *Postgres) DSN(database string) string {
	return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", p.Addr, database)
}

// PostgresProgram returns the server, or a program that came with it, such as psql.
func PostgresProgram(name string) (string, error) {
	debians, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	slices.Reverse(debians)
	server, err := findProgram("STOKER_TEST_POSTGRES_SERVER", append([]string{"postgres"}, debians...)...)
	if err == nil {
		server, err = filepath.EvalSymlinks(server)
	}
	return filepath.Join(filepath.Dir(server), name), err
}

// StartPgBouncer starts a pool of two connections to a server, which it lends for a transaction at a time.
func (p *Postgres) StartPgBouncer() (*Postgres, error) {
	program, err := findProgram("STOKER_TEST_PGBOUNCER", "pgbouncer", "/usr/sbin/pgbouncer")
	if err != nil {
		return nil, err
	}
	pool, err := unprivileged(program, "stoker-pgbouncer-")
	if err != nil {
		return nil, err
	}
	pool.ready = "process up"
	pool.args = func(port string) ([]string, error) {
		text := fmt.Sprintf("[databases]\n* = host=%s port=%s user=postgres\n[pgbouncer]\nlisten_addr = %[1]s\nlisten_port = %[3]s\n"+
			"unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n", host, portOf(p.Addr), port)
		return []string{"pool.ini"}, os.WriteFile(filepath.Join(pool.dir, "pool.ini"), []byte(text), 0o644)
	}
	if err := pool.start(FreeAddr); err != nil {
		return nil, err
	}
	return &Postgres{Addr: pool.addr, process: pool}, nil
}
