//go:build systemd

// Package systemd installs the .deb under a live systemd, in an emulated Debian guest that has Redis, MariaDB
// and no network. Run it with make test-systemd, which builds the package and the guest.
package systemd

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

const (
	image = "../../.tools/guest/"
	// patience is for any one step, on a busy machine with no KVM.
	patience = 10 * time.Minute
)

// guest is a root shell in the guest, on behalf of one test.
type guest struct {
	t     *testing.T
	input io.Writer
	lines <-chan string
}

// boot starts a guest that has the package as /stoker.deb. Nothing that it writes outlasts it.
func boot(t *testing.T) guest {
	debs, _ := filepath.Glob("../../dist/*_amd64.deb")
	if len(debs) != 1 {
		t.Fatalf("dist has the packages %q; run make test-systemd", debs)
	}
	deb, err := os.Stat(debs[0])
	testenv.Must(t, err)
	console := filepath.Join(t.TempDir(), "console")
	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64", "-accel", "tcg", "-m", "1024",
		"-nic", "none", "-display", "none", "-monitor", "none", "-serial", "file:"+console, "-serial", "stdio",
		"-kernel", image+"kernel", "-initrd", image+"initrd",
		"-append", "root=/dev/vda rw console=ttyS0 quiet no_timer_check mitigations=off systemd.default_timeout_start_sec=600",
		"-drive", "if=virtio,format=raw,snapshot=on,file="+image+"disk",
		"-drive", "if=virtio,format=raw,readonly=on,file="+debs[0])
	qemu.Stderr = os.Stderr
	input, err := qemu.StdinPipe()
	testenv.Must(t, err)
	output, err := qemu.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, qemu.Start())
	t.Cleanup(func() {
		_ = qemu.Wait() // the end of the test has killed it
		if text, _ := os.ReadFile(console); t.Failed() {
			t.Logf("the console:\n%s", text)
		}
	})

	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-t.Context().Done():
			}
		}
	}()
	g := guest{t, input, lines}
	g.readUntil("booted")
	g.run(fmt.Sprintf("head -c %d /dev/vdb >/stoker.deb", deb.Size()))
	return g
}

// readUntil returns what the guest prints before a marker, and the rest of the marker's line.
func (g guest) readUntil(marker string) (before, rest string) {
	g.t.Helper()
	deadline := time.After(patience)
	var text strings.Builder
	for {
		select {
		case line, open := <-g.lines:
			if !open {
				g.t.Fatalf("QEMU ended after:\n%s", &text)
			}
			last, rest, found := strings.Cut(line, marker)
			text.WriteString(last + "\n")
			if found {
				return strings.TrimSpace(text.String()), rest
			}
		case <-deadline:
			g.t.Fatalf("the guest did not print %q after:\n%s", marker, &text)
		}
	}
}

// try runs a script in a new shell, up to the first command that fails.
func (g guest) try(script string) (output string, ok bool) {
	g.t.Helper()
	// Through cat, since on a terminal programs start pagers and quote their output.
	_, err := fmt.Fprintf(g.input, "{ (set -e\n%s\n); echo \"script ended with $?\"; } </dev/null 2>&1 | cat\n", script)
	testenv.Must(g.t, err)
	output, code := g.readUntil("script ended with ")
	return output, code == "0"
}

// run is try for a script that has to succeed, and print some parts.
func (g guest) run(script string, parts ...string) string {
	g.t.Helper()
	output, ok := g.try(script)
	if !ok || !testenv.HasAll(output, parts...) {
		g.t.Fatalf("%s\nsucceeded: %v, where it should and print %q:\n%s", script, ok, parts, output)
	}
	return output
}

// await repeats a script until it prints some parts.
func (g guest) await(script string, parts ...string) string {
	g.t.Helper()
	for deadline := time.Now().Add(patience / 5); ; time.Sleep(time.Second) {
		output, _ := g.try(script)
		if testenv.HasAll(output, parts...) {
			return output
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("%s\nnever printed %q:\n%s", script, parts, output)
		}
	}
}
