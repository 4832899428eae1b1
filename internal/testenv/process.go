package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// Process is the real binary, running.
type Process struct {
	Stdout, Stderr *Buffer

	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}
}

// Start runs stoker on the rig's configuration. The process is killed when the test ends.
func (r *Rig) Start(args ...string) *Process {
	r.t.Helper()
	return Start(r.t, []string{"STOKER_CONFIG=" + r.Path}, args...)
}

// Run is Start, and then Wait. It fails the test unless the exit code is the one given.
func (r *Rig) Run(code int, args ...string) *Process {
	r.t.Helper()
	p := r.Start(args...)
	if got := p.Wait(); got != code {
		r.t.Fatalf("stoker %q: exit code %d, want %d\n%s", args, got, code, p.Stdout)
	}
	return p
}

// Start runs stoker with further environment variables.
func Start(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, Stdout: &Buffer{}, Stderr: &Buffer{}, ended: make(chan struct{})}
	p.cmd = exec.Command(binaryFor(t, args), args...)
	p.cmd.Env = append(append(os.Environ(), "GORACE=atexit_sleep_ms=0"), env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = p.Stdout, p.Stderr, servers.DieWithParent()
	Must(t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // Wait has the exit code
	}()
	t.Cleanup(func() {
		p.Signal(syscall.SIGKILL)
		<-p.ended
		if log := p.Stderr.String(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Error("stoker raced or panicked")
		}
		if t.Failed() {
			t.Logf("stoker %q:\n%s", args, p.Stderr)
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, "stoker to end", p.Ended)
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and fails the test unless the process ends well.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("exit code %d after SIGTERM", code)
	}
}

// Logged counts the log's lines that have all the given parts.
func (p *Process) Logged(parts ...string) (n int) {
	for line := range strings.Lines(p.Stderr.String()) {
		if HasAll(line, parts...) {
			n++
		}
	}
	return n
}

// Await waits for a line of the log that has all the given parts.
func (p *Process) Await(parts ...string) {
	p.t.Helper()
	Eventually(p.t, "a log line with "+strings.Join(parts, " and "), func() bool { return p.Logged(parts...) > 0 })
}

// The builds of stoker that a package's tests share, and their folders, which Run removes.
var (
	plainDir, raceDir string

	plainBinary = sync.OnceValues(func() (string, error) { return build(&plainDir, false) })
	raceBinary  = sync.OnceValues(func() (string, error) { return build(&raceDir, true) })
)

func build(dir *string, race bool) (path string, err error) {
	*dir, err = os.MkdirTemp("", "stoker-binary-")
	if err != nil {
		return "", err
	}
	path = filepath.Join(*dir, "stoker")
	// go run keeps what it links in the build cache, and go build does not.
	out, err := exec.Command("go", "run", "-exec=cp", fmt.Sprint("-race=", race), "github.com/cache-stoker/stoker/cmd/stoker", path).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building stoker: %w\n%s", err, out)
	}
	return path, nil
}

// Binary returns a build of stoker for the package's tests, with the race detector if they have it.
func Binary(t testing.TB) string {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return built(t, raceBinary)
	}
	return built(t, plainBinary)
}

// binaryFor is Binary, except for status. Tests poll with that, and the race detector makes it cost several times as much.
func binaryFor(t testing.TB, args []string) string {
	t.Helper()
	if len(args) > 0 && args[0] == "status" {
		return built(t, plainBinary)
	}
	return Binary(t)
}

func built(t testing.TB, binary func() (string, error)) string {
	t.Helper()
	path, err := binary()
	Must(t, err)
	return path
}
