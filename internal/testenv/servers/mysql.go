package servers

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// MySQL is a private MariaDB or Oracle MySQL server.
type MySQL struct {
	Addr string
	*process
}

// Binlog returns the arguments with which a server of either kind logs rows, and then some more.
func Binlog(more ...string) []string {
	return append([]string{"--log-bin=binlog", "--binlog-format=ROW", "--server-id=1", "--sync-binlog=0"}, more...)
}

// StartMySQL starts an empty server and waits until it serves. args are further
// server arguments, such as "--max-connections=5". Committed rows survive Kill
// and Restart, though nothing is synced to disk.
func StartMySQL(args ...string) (*MySQL, error) {
	program, err := findMySQL()
	if err != nil {
		return nil, err
	}
	version, err := output(command("", program, []string{"--no-defaults", "--version"}))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "stoker-mysql-")
	if err != nil {
		return nil, err
	}
	install := installOracle
	if bytes.Contains(version, []byte("MariaDB")) {
		install = installMariaDB
	}
	base, err := install(program, dir)
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}

	p := &process{
		program: program,
		dir:     dir,
		ready:   ": ready for connections",
		args: func(port string) ([]string, error) {
			return slices.Concat(base, userArgs(), []string{
				"--bind-address=" + host,
				"--port=" + port,
				"--socket=mysql.sock", // Relative, since a socket's path must be short.
				"--character-set-server=utf8mb4",
				"--max-connections=500",
				"--skip-log-bin",
				"--performance-schema=OFF",
			}, args), nil
		},
	}
	if err := p.start(FreeAddr); err != nil {
		return nil, err
	}
	return &MySQL{Addr: p.addr, process: p}, nil
}

// DSN returns the go-sql-driver address of database, which may be empty, for
// root, who has no password.
func (m *MySQL) DSN(database string) string {
	return fmt.Sprintf("root@tcp(%s)/%s", m.Addr, database)
}

// MySQLClient returns the command-line client that came with the server.
func MySQLClient() (string, error) {
	server, err := findMySQL()
	if err == nil {
		server, err = filepath.EvalSymlinks(server)
	}
	if err != nil {
		return "", err
	}
	bin := filepath.Join(filepath.Dir(filepath.Dir(server)), "bin")
	for _, name := range []string{"mariadb", "mysql"} {
		if client, err := exec.LookPath(filepath.Join(bin, name)); err == nil {
			return client, nil
		}
	}
	return "", fmt.Errorf("no mariadb or mysql in %s to go with %s", bin, server)
}

func findMySQL() (string, error) {
	return findProgram("STOKER_TEST_MYSQL_SERVER", "mariadbd", "mysqld", "/usr/sbin/mariadbd", "/usr/sbin/mysqld")
}

// storageArgs are the arguments that installing and serving must agree on.
func storageArgs(dir string) []string {
	return []string{
		"--no-defaults", // Valid only in first place.
		"--datadir=" + filepath.Join(dir, "data"),
		"--innodb-buffer-pool-size=64M",
		"--innodb-flush-log-at-trx-commit=2",
		"--innodb-flush-method=nosync",
		"--innodb-doublewrite=0",
		"--innodb-use-native-aio=0", // Its slots are few and shared by the whole machine.
	}
}

// userArgs lets the server run as root, which it otherwise refuses to do. The
// installer must not get them: given a user, mariadb-install-db takes the
// system's PAM helper away from the MariaDB that the machine may be running.
func userArgs() []string {
	if os.Geteuid() == 0 {
		return []string{"--user=root"}
	}
	return nil
}

// installMariaDB creates the system tables and returns the arguments to serve them with.
func installMariaDB(program, dir string) ([]string, error) {
	resolved, err := filepath.EvalSymlinks(program)
	if err != nil {
		return nil, err
	}
	// The installer must be of the same build as the server.
	basedir := filepath.Dir(filepath.Dir(resolved))
	for _, folder := range []string{"bin", "scripts"} {
		installer, err := exec.LookPath(filepath.Join(basedir, folder, "mariadb-install-db"))
		if err != nil {
			continue
		}
		args := append(storageArgs(dir), "--basedir="+basedir, "--innodb-log-file-size=16M", "--debug-no-sync")
		_, err = output(command(dir, installer, slices.Concat(args, []string{
			"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve",
		})))
		return args, err
	}
	return nil, fmt.Errorf("no mariadb-install-db under %s to go with %s", basedir, program)
}

// installOracle creates the system tables and returns the arguments to serve them with.
func installOracle(program, dir string) ([]string, error) {
	args := append(storageArgs(dir), "--loose-innodb-redo-log-capacity=16M", "--loose-mysqlx=OFF")
	_, err := output(command(dir, program, slices.Concat(args, []string{"--initialize-insecure"})))
	return args, err
}

// output runs a program to its end and returns what it printed.
func output(cmd *exec.Cmd) ([]byte, error) {
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	exited, err := spawn(cmd)
	if err != nil {
		return nil, err
	}
	<-exited
	if !cmd.ProcessState.Success() {
		return nil, fmt.Errorf("%s: %s:\n%s", cmd.Path, cmd.ProcessState, &out)
	}
	return out.Bytes(), nil
}
