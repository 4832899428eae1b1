package daemon

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const shortLived = `
	scan { interval = "200ms" }
	keyspace "product" {
		key   = "product:<id>"
		query = "SELECT id, name FROM product"
		mode  = "logical"
		ttl   = "2s"
		prewarm {}
	}`

// service is a daemon in this process, with the test in systemd's place.
type service struct {
	t         *testing.T
	reload    chan os.Signal
	socket    *net.UnixConn
	terminate func() // as SIGTERM does

	log     testenv.Buffer
	logging sync.Mutex // held, it blocks the log as a full pipe would
}

func (s *service) Write(p []byte) (int, error) {
	s.logging.Lock()
	defer s.logging.Unlock()
	return s.log.Write(p)
}

func startService(t *testing.T, path string, patience time.Duration) *service {
	folder, err := os.MkdirTemp("", "notify") // a test's own is too long for a socket's name
	testenv.Must(t, err)
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(folder, "socket")}
	s := &service{t: t, reload: make(chan os.Signal, 1)}
	s.socket, err = net.ListenUnixgram("unixgram", address)
	testenv.Must(t, err)
	t.Setenv("NOTIFY_SOCKET", address.Name)

	ctx, terminate := context.WithCancel(context.Background())
	s.terminate = terminate
	stop := loop.Background(ctx, func(ctx context.Context) {
		load := func() (*config.Config, error) { return config.Load(path) }
		if err := run(ctx, Options{Load: load, Reload: s.reload, Output: s}, health.New(patience)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		_, _ = s.socket.Close(), os.RemoveAll(folder)
		stop()
		if t.Failed() {
			t.Log(&s.log)
		}
	})
	return s
}

// told reads notifications until one has all the given parts, and returns it.
func (s *service) told(parts ...string) string {
	s.t.Helper()
	testenv.Must(s.t, s.socket.SetReadDeadline(time.Now().Add(time.Minute)))
	buffer := make([]byte, 4096)
	for {
		n, err := s.socket.Read(buffer)
		if err != nil {
			s.t.Fatalf("waiting for %q: %v", parts, err)
		}
		said := string(buffer[:n])
		if testenv.HasAll(said, parts...) {
			return said
		}
	}
}

// reloaded asks for a reload, and returns the notification that ends it.
func (s *service) reloaded() string {
	s.t.Helper()
	s.reload <- syscall.SIGHUP
	s.told("RELOADING=1\nMONOTONIC_USEC=")
	return s.told("READY=1")
}

func (s *service) await(pattern string) string {
	s.t.Helper()
	return s.log.Await(s.t, pattern)
}

func (s *service) get(path string) (code int, body string) {
	s.t.Helper()
	return testenv.Get(s.t, s.log.URL(s.t)+path)
}

func (s *service) expect(path string, code int, text string) {
	s.t.Helper()
	got, body := s.get(path)
	if got != code || body != text+"\n" {
		s.t.Errorf("%s answers %d %q, want %d %q", path, got, body, code, text)
	}
}

func (s *service) awaitAnswer(path string, code int, part string) {
	s.t.Helper()
	testenv.Eventually(s.t, path+" to say "+part, func() bool {
		got, body := s.get(path)
		return got == code && strings.Contains(body, part)
	})
}

// metric returns a series' value, or -1.
func (s *service) metric(series string) float64 {
	s.t.Helper()
	_, body := s.get("/metrics")
	for line := range strings.Lines(body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			testenv.Must(s.t, err)
			return value
		}
	}
	return -1
}

func (s *service) awaitAbove(series string, least float64) {
	s.t.Helper()
	testenv.Eventually(s.t, series+" to grow", func() bool { return s.metric(series) > least })
}

// edit changes the configuration file, and returns what changes it back.
func edit(t *testing.T, path, from, to string) (undo func()) {
	old, err := os.ReadFile(path)
	testenv.Must(t, err)
	if !strings.Contains(string(old), from) {
		t.Fatalf("the configuration has no %q", from)
	}
	testenv.Must(t, os.WriteFile(path, []byte(strings.Replace(string(old), from, to, 1)), 0o600))
	return func() { testenv.Must(t, os.WriteFile(path, old, 0o600)) }
}
