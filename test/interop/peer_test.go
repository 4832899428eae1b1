//go:build interop

// Package interop runs the Java, Python and Django examples against the daemon. scripts/interop.sh builds them first.
package interop

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// MySQL needs GTIDs to say when a commit is visible. MariaDB ignores those two arguments.
func TestMain(m *testing.M) {
	testenv.Main(m, servers.Binlog("--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON")...)
}

const (
	examples   = "../../examples/"
	venvPython = "../../.tools/venv/bin/python"
	zone       = "Asia/Shanghai"

	redisson3 = "3.52.0"
	redisson4 = "4.8.0"
)

// ids are those of every table in schema.sql.
var ids = []string{"1", "2", "9223372036854775807"}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}

// world has the examples' tables, and a daemon configuration that sweeps often.
func world(t *testing.T, hcl string) *testenv.Rig {
	r := testenv.New(t, "scan { interval = \"200ms\" }\n"+hcl)
	for statement := range strings.SplitSeq(strings.TrimSpace(read(t, examples+"java/schema.sql")), ";\n") {
		r.DB.Do(statement)
	}
	return r
}

func mysqlAt(t *testing.T, r *testenv.Rig) string {
	dsn, err := mysql.ParseDSN(r.DB.DSN)
	testenv.Must(t, err)
	return dsn.Addr + "/" + dsn.DBName
}

// peer is an example app, which answers each line with a line.
type peer struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Reader
}

func java(t *testing.T, r *testenv.Rig, redisson string) *peer {
	return start(t, "java", javaArgs(t, r, redisson, "Console")...)
}

// javaArgs runs a class of the Java example on the rig's servers.
func javaArgs(t *testing.T, r *testenv.Rig, redisson, class string) []string {
	target := examples + "java/target/"
	classpath := target + "classes:" + read(t, target+"redisson-"+redisson+".classpath")
	return []string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=" + zone, "-cp", classpath,
		"com.example.shop." + class, "redis://" + r.Nodes[0].Addr, "jdbc:mariadb://" + mysqlAt(t, r) + "?user=root",
	}
}

func python(t *testing.T, r *testenv.Rig, ttl string) *peer {
	return start(t, venvPython, "-B", "-X", "utf8", examples+"python/shop.py",
		"redis://"+r.Nodes[0].Addr, "mysql://root@"+mysqlAt(t, r), zone, ttl)
}

func start(t *testing.T, program string, args ...string) *peer {
	cmd, stderr := exec.CommandContext(t.Context(), program, args...), &testenv.Buffer{}
	cmd.Stderr, cmd.SysProcAttr = stderr, servers.DieWithParent()
	in, err := cmd.StdinPipe()
	testenv.Must(t, err)
	out, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if t.Failed() {
			t.Logf("%s:\n%s", program, stderr)
		}
	})
	return &peer{t: t, in: in, out: bufio.NewReader(out)}
}

// during returns the same app for a subtest.
func (p *peer) during(t *testing.T) *peer { return &peer{t: t, in: p.in, out: p.out} }

func (p *peer) send(words ...any) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.in, words...)
	testenv.Must(p.t, err)
}

// receive fails the test if the app threw.
func (p *peer) receive() string {
	p.t.Helper()
	line, err := p.out.ReadString('\n')
	if err != nil || strings.HasPrefix(line, "error") {
		p.t.Fatalf("the app said %q (%v)", line, err)
	}
	return strings.TrimSpace(line)
}

func (p *peer) ask(words ...any) string {
	p.t.Helper()
	p.send(words...)
	return p.receive()
}

// expect wants an answer that contains want.
func (p *peer) expect(want string, words ...any) {
	p.t.Helper()
	if got := p.ask(words...); !strings.Contains(got, want) {
		p.t.Fatalf("%.200s: the app said %q, want %q", fmt.Sprintln(words...), got, want)
	}
}

// await asks a check until the app finds the entry equal to its row, and good for about ttl more. An
// expiry that is read in the wrong zone or unit is not.
func (p *peer) await(ttl time.Duration, check ...any) {
	p.t.Helper()
	var answer string
	defer func() {
		if p.t.Failed() {
			p.t.Logf("the app last said %q", answer)
		}
	}()
	testenv.Eventually(p.t, fmt.Sprintln(check...), func() bool {
		answer = p.ask(check...)
		expiry, err := time.Parse(time.RFC3339, strings.TrimPrefix(answer, "equal until "))
		return err == nil && (time.Until(expiry)-ttl).Abs() < ttl/5
	})
}
