package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // the profiler
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const (
	stoker = "Stoker"
	label  = keyspace.Label(shop.Keyspace)
	// longTTL is the TTL wherever a benchmark names none.
	longTTL    = 30 * time.Minute
	rareSweeps = `interval = "5m"`
)

//go:embed testdata/profiler.go
var profiler []byte

// build compiles the binary as `make build` does.
func (l *lab) build(ctx context.Context) error {
	l.binary = filepath.Join(l.dir, "stoker")
	args := []string{"build", "-trimpath", "-o", l.binary}
	if l.profiles != "" {
		overlay, err := l.profilingOverlay()
		if err != nil {
			return err
		}
		args = append(args, "-overlay", overlay)
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "./cmd/stoker")...)
	cmd.Dir, cmd.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building stoker: %w\n%s", err, out)
	}
	return nil
}

// profilingOverlay returns a file for `go build -overlay` that adds the profiler to the command, and has
// main end through it.
func (l *lab) profilingOverlay() (string, error) {
	command, err := filepath.Abs("../cmd/stoker")
	if err != nil {
		return "", err
	}
	source, err := os.ReadFile(filepath.Join(command, "main.go"))
	if err != nil {
		return "", err
	}
	exit := []byte("os.Exit(")
	if !bytes.Contains(source, exit) {
		return "", errors.New("cmd/stoker/main.go no longer calls os.Exit, which is where profiles are written")
	}
	replace := map[string]string{}
	for name, content := range map[string][]byte{"main.go": bytes.ReplaceAll(source, exit, []byte("exitProfiled(")), "profiler.go": profiler} {
		replace[filepath.Join(command, name)] = filepath.Join(l.dir, name)
		err = errors.Join(err, os.WriteFile(filepath.Join(l.dir, name), content, 0o600))
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace}) // only strings
	path := filepath.Join(l.dir, "overlay.json")
	return path, errors.Join(err, os.WriteFile(path, overlay, 0o600), os.MkdirAll(l.profiles, 0o755))
}

// settings is all of Stoker's configuration that is not left at its default.
type settings struct {
	key       string // if it is not the shop's
	query     string // with none, the keyspace has no mode and no TTL either
	where     string // what a follower adds to its table's query
	polled    bool   // a follower polls a column, and reads no log
	ttl       time.Duration
	blocks    []string // of the keyspace
	unlimited bool     // no limit on queries a second
	fullDuty  bool     // a sweep at full pace may take all of Redis's time
	oneSweep  bool     // the second sweep comes after the run has ended
	indexMB   int      // the limit of the index of families, if it is not the default
}

// note names the limits that were lifted.
func (s settings) note() string {
	var lifted []string
	if s.unlimited {
		lifted = append(lifted, "`max_queries_per_second = 0`")
	}
	if s.fullDuty {
		lifted = append(lifted, "`max_duty = 1`")
	}
	if s.oneSweep {
		lifted = append(lifted, "`scan."+rareSweeps+"`")
	}
	if lifted == nil {
		return "default settings"
	}
	return "default settings, but for " + strings.Join(lifted, " and ")
}

func (l *lab) configPath() string { return filepath.Join(l.dir, "config.hcl") }

func (l *lab) configure(s settings) error {
	listen, err := servers.FreeAddr()
	if err != nil {
		return err
	}
	l.listen = listen
	var limit, duty, interval, index, values string
	if s.unlimited {
		limit = "max_queries_per_second = 0"
	}
	if s.fullDuty {
		duty = "max_duty = 1"
	}
	if s.oneSweep {
		interval = rareSweeps
	}
	if s.indexMB > 0 {
		index = fmt.Sprint("max_index_mb = ", s.indexMB)
	}
	if s.query != "" {
		values = fmt.Sprintf("query = %q\nmode = \"logical\"\nttl = %q", s.query, s.ttl)
	}
	return os.WriteFile(l.configPath(), fmt.Appendf(nil, `
redis { addresses = [%q] }
%s {
  dsn = %q
  %s
}
scan {
  %s
  %s
  %s
}
http { listen = %q }
keyspace %q {
  key = %q
  %s
  %s
}
`, l.redis.Addr, l.server.traits().block, l.server.traits().dsn, limit, duty, interval, index, listen, label, cmp.Or(s.key, oneID.pattern), values, strings.Join(s.blocks, "\n")), 0o600)
}

func (l *lab) startStoker(s settings, args ...string) (*child, error) {
	if err := l.configure(s); err != nil {
		return nil, err
	}
	return l.startConfigured(args...)
}

// startConfigured starts a command on the configuration that was last written.
func (l *lab) startConfigured(args ...string) (*child, error) {
	cmd := exec.Command(l.binary, append(args, "--config", l.configPath())...)
	if l.profiles != "" {
		l.profiled[l.benchmark]++
		stem := filepath.Join(l.profiles, fmt.Sprintf("%s-%d", l.benchmark, l.profiled[l.benchmark]))
		cmd.Env = append(os.Environ(), "STOKER_BENCH_PROFILE="+stem)
		fmt.Fprintf(l.out, "profiling `stoker %s` to %s.cpu and .heap\n", strings.Join(args[:min(len(args), 3)], " "), stem)
	}
	return l.start(cmd)
}

// runStoker runs a command to its end.
func (l *lab) runStoker(ctx context.Context, s settings, args ...string) (usage, error) {
	return l.metered(ctx, func() error {
		c, err := l.startStoker(s, args...)
		if err != nil {
			return err
		}
		return c.wait(ctx, nil)
	})
}
