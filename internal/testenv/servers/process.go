package servers

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

var errPortTaken = errors.New("port is taken")

// process is a server that can be killed and started again in the same folder
// and on the same port.
type process struct {
	program string
	dir     string
	args    func(port string) ([]string, error)
	// ready is what the server logs once it serves its port. Reading our
	// child's log, not probing the port, means that a stranger who took the
	// port is never spoken to or mistaken for the child.
	ready string
	// crash ends the server at once, in place of SIGKILL, if it has children to end first.
	crash os.Signal
	// halt shuts the server down cleanly, in place of SIGTERM, if that would wait for its clients to leave.
	halt os.Signal
	user *syscall.Credential // if it must not run as this process's

	mu      sync.Mutex
	addr    string
	child   *os.Process
	exited  chan struct{}
	stopped bool
}

// PID returns the id of the server's latest process.
func (p *process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.child.Pid
}

// Signal sends sig to the server.
func (p *process) Signal(sig os.Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.child.Signal(sig)
}

// Kill ends the server as kill -9 does and waits for it. Its folder stays.
func (p *process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill()
}

// ShutDown asks the server to end cleanly, and waits for it. Its folder stays.
func (p *process) ShutDown() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.child.Signal(cmp.Or[os.Signal](p.halt, syscall.SIGTERM)); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(time.Minute):
		return fmt.Errorf("%s has not shut down in a minute", p.program)
	}
}

// Restart kills the server if it runs, and starts it again on the same port.
func (p *process) Restart() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return errors.New("cannot restart a server after Stop")
	}
	p.kill()
	// A child that the server forked can hold the port for a moment longer.
	for range 20 {
		if err := p.launch(); !errors.Is(err, errPortTaken) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return p.launch()
}

// Stop kills the server, even a suspended one, and removes its folder.
// It may be called more than once.
func (p *process) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.kill()
	_ = os.RemoveAll(p.dir) // A leftover in the temporary folder harms nothing.
}

func (p *process) kill() {
	if p.child != nil {
		_ = p.child.Signal(cmp.Or(p.crash, os.Kill)) // Fails only if it has already ended.
		_ = p.child.Signal(syscall.SIGCONT)
		<-p.exited
	}
}

// start launches the server on an address from pick, and on another if that one
// was taken meanwhile. It leaves nothing behind when it fails.
func (p *process) start(pick func() (string, error)) error {
	var err error
	for range 10 {
		p.addr, err = pick()
		if err != nil {
			break
		}
		err = p.launch()
		if !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		p.Stop()
	}
	return err
}

func (p *process) launch() error {
	args, err := p.args(portOf(p.addr))
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(p.dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := command(p.dir, p.program, args)
	cmd.SysProcAttr.Credential = p.user
	cmd.Stdout, cmd.Stderr = log, log
	exited, err := spawn(cmd)
	if err != nil {
		return err
	}
	p.child, p.exited = cmd.Process, exited

	if err := p.awaitReady(log.Name()); err != nil {
		p.kill()
		return fmt.Errorf("start %s on %s: %w", p.program, p.addr, err)
	}
	return nil
}

func (p *process) awaitReady(logPath string) error {
	deadline := time.Now().Add(patience)
	for {
		ended := false
		select {
		case <-p.exited:
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
		raw, err := os.ReadFile(logPath)
		log := string(raw)
		switch {
		case err != nil:
			return err
		case strings.Contains(log, "Address already in use"):
			return errPortTaken
		case ended:
			return fmt.Errorf("it exited:\n%s", log)
		case strings.Contains(log, p.ready):
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("not ready after %s:\n%s", patience, log)
		}
	}
}

// command prepares a program to work in dir, and to die with this process. Its temporary files go there too,
// since a starting MySQL deletes any temporary tables that it finds.
func command(dir, program string, args []string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = dir, DieWithParent()
	cmd.Env = append(cmd.Environ(), "TMPDIR="+dir)
	return cmd
}

// spawn starts cmd, and returns a channel
// that is closed once it has ended.
func spawn(cmd *exec.Cmd) (chan struct{}, error) {
	started := make(chan error)
	exited := make(chan struct{})
	go func() {
		// Linux kills the child when the thread that forked it ends, so keep
		// that thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Being killed is the usual end.
		}
	}()
	return exited, <-started
}
