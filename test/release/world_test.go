package release

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// shell runs the binary under test. Unlike package testenv, it can run a release's.
type shell struct {
	t   *testing.T
	env []string
}

// with returns a shell that has further environment variables.
func (s shell) with(env ...string) shell { return shell{s.t, slices.Concat(s.env, env)} }

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr testenv.Buffer
	done           chan struct{}
}

func (s shell) start(args ...string) *process {
	s.t.Helper()
	p := &process{t: s.t, cmd: exec.Command(binary(s.t), args...), done: make(chan struct{})}
	// Nothing is inherited, since the developer's own STOKER_ variables would change the outcome.
	p.cmd.Env = append([]string{"TZ=UTC", "GORACE=atexit_sleep_ms=0"}, s.env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = &p.stdout, &p.stderr, servers.DieWithParent()
	testenv.Must(s.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // exits reads the code
	}()
	s.t.Cleanup(func() {
		if !p.ended() && s.t.Failed() {
			s.t.Logf("stoker %q:\n%s", args, &p.stderr)
		}
		p.signal(syscall.SIGKILL)
		<-p.done
	})
	return p
}

func (p *process) signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// exits waits for the process, and fails the test unless it has the given exit code. A panic has code 2
// as well, and does not pass for bad usage.
func (p *process) exits(code int) {
	p.t.Helper()
	testenv.Eventually(p.t, "stoker to end", p.ended)
	got := p.cmd.ProcessState.ExitCode()
	if got != code || strings.Contains(p.stderr.String(), "panic: ") {
		p.t.Fatalf("stoker %q: exit code %d, want %d\n%s%s", p.cmd.Args[1:], got, code, &p.stdout, &p.stderr)
	}
}

// url waits until a daemon has logged the address of its HTTP server.
func (p *process) url() string {
	p.t.Helper()
	return p.stderr.Await(p.t, `http://127\.0\.0\.1:[1-9]\d*`)
}

// run runs a command line that needs no quoting, expects an exit code, and returns the output.
func (s shell) run(code int, line string) string {
	s.t.Helper()
	p := s.start(strings.Fields(line)...)
	p.exits(code)
	return p.stdout.String()
}

// json is run with --json.
func (s shell) json(code int, line string) gjson.Result {
	s.t.Helper()
	out := s.run(code, line+" --json")
	if !gjson.Valid(out) {
		s.t.Fatalf("stoker %s --json printed no JSON:\n%s", line, out)
	}
	return gjson.Parse(out)
}

// world is the shop of a release's shop.hcl, with a Redis and a database of its own.
type world struct {
	shell
	release
	rdb      *redis.Client
	db       *testenv.DB
	database string // the name of the one that has the tables
	appURL   string
	config   string // a copy, which the test may change
}

// newWorld has nothing in Redis, and neither tables nor a configuration.
func newWorld(t *testing.T, r release, db *testenv.DB, database string) *world {
	t.Helper()
	addr := testenv.Redis(t).Addr
	w := &world{
		release: r, rdb: redis.NewClient(&redis.Options{Addr: addr}), db: db, database: database,
		config: filepath.Join(t.TempDir(), "shop.hcl"),
	}
	t.Cleanup(func() { _ = w.rdb.Close() })
	app := testenv.NewSite(t)
	app.Handle(w.serveLoaders)
	w.appURL = app.URL
	dsn := strings.Replace(db.DSN, "/"+db.Name, "/"+database, 1)
	w.shell = shell{t, []string{"STOKER_CONFIG=" + w.config, "REDIS_ADDR=" + addr, "STOKER_MYSQL_DSN=" + dsn, "APP_URL=" + app.URL}}
	return w
}

// serveLoaders is the shop's app. It returns a card's bytes, and caches a page itself.
func (w *world) serveLoaders(response http.ResponseWriter, request *http.Request) {
	switch route, id := path.Split(request.URL.Path); route {
	case "/cards/":
		_, _ = io.WriteString(response, "\x80card "+id)
	case "/pages/":
		w.rdb.Set(request.Context(), "page:"+id, "<p>"+id, 12*time.Hour)
	default:
		http.NotFound(response, request)
	}
}

// install gives a world a configuration and tables from the release's folder.
func (w *world) install(config, tables string) *world {
	w.t.Helper()
	text := w.readFixture(w.t, config)
	if w.release == v1 {
		text = withUpgradeStep(text, "product", "order")
	}
	w.configure(text)
	w.sql(strings.Split(strings.TrimSuffix(w.readFixture(w.t, tables), ";\n"), ";\n")...)
	return w
}

// withUpgradeStep takes the changelog's step for some keyspaces that state no format.
func withUpgradeStep(config string, keyspaces ...string) string {
	for _, name := range keyspaces {
		opening := fmt.Sprintf("keyspace %q {\n", name)
		config = strings.Replace(config, opening, opening+"  format { preset = \"stoker\" }\n", 1)
	}
	return config
}

// emptyWorld has the shop's tables, and nothing in Redis.
func emptyWorld(t *testing.T, r release) *world {
	t.Helper()
	db := testenv.Database(t)
	return newWorld(t, r, db, db.Name).install("shop.hcl", "shop.sql")
}

// privateWorld is emptyWorld on a MySQL of its own. There the database can have the same name in the recording
// and in a test, which a follower needs in order to go on from its record.
func privateWorld(t *testing.T, r release) *world {
	t.Helper()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...))
	db.Do("CREATE DATABASE shop")
	return newWorld(t, r, db, "shop").install("shop.hcl", "shop.sql")
}

// storedWorld also has what the release left in Redis, which includes a pause.
func storedWorld(t *testing.T, r release) *world {
	t.Helper()
	w := emptyWorld(t, r)
	w.load("redis.txt", 0)
	return w
}

func (w *world) sql(statements ...string) {
	w.t.Helper()
	w.db.Session(append([]string{"USE " + w.database}, statements...)...)
}

// value reads a string. It sends no GET, which a daemon would count as an app's.
func (w *world) value(key string) string { return w.rdb.GetRange(w.t.Context(), key, 0, -1).Val() }

func (w *world) set(key, value string) {
	w.t.Helper()
	testenv.Must(w.t, w.rdb.Set(w.t.Context(), key, value, 0).Err())
}

func (w *world) remove(patterns ...string) {
	w.t.Helper()
	testenv.Must(w.t, w.rdb.Del(w.t.Context(), w.keys(patterns...)...).Err())
}

// spoilLegacy writes enough unreadable entries to have the keyspace legacy held.
func (w *world) spoilLegacy() {
	w.t.Helper()
	for id := 11; id <= 15; id++ {
		w.set(fmt.Sprint("legacy:", id), "five stars")
	}
}

func (w *world) configure(text string) {
	w.t.Helper()
	testenv.Must(w.t, os.WriteFile(w.config, []byte(text), 0o600))
}

// expect compares members of a document, by their gjson paths, with JSON.
func expect(t *testing.T, doc gjson.Result, want map[string]string) {
	t.Helper()
	for path, value := range want {
		got := doc.Get(path).Get("@ugly").Raw
		if got != value {
			t.Errorf("%s is %s, want %s", path, got, value)
		}
	}
}

func keyspaceIn(status gjson.Result, name string) gjson.Result {
	return status.Get(`keyspaces.#(name=="` + name + `")`)
}

func jobIn(status gjson.Result, keyspace, kind string) gjson.Result {
	return keyspaceIn(status, keyspace).Get(`jobs.#(kind=="` + kind + `")`)
}
