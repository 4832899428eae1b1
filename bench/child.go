package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const (
	pollEvery = 25 * time.Millisecond
	// patience bounds every wait. Only a contender that is stuck should reach it.
	patience = 30 * time.Minute
)

// child is a contender's process.
type child struct {
	cmd    *exec.Cmd
	stdout strings.Builder
	log    string // the file that takes its stderr
	ended  chan struct{}

	noDrain bool // it runs until it is killed, as the peers that follow the binlog do

	// These are set once it has ended.
	err  error
	peak uint64
}

// start runs a program until it ends or the next run begins.
func (l *lab) start(cmd *exec.Cmd) (*child, error) {
	log, err := os.CreateTemp(l.dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	c := &child{cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &c.stdout
	}
	cmd.Stderr, cmd.SysProcAttr = log, servers.DieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	l.children = append(l.children, c)
	go c.watch()
	return c, nil
}

// watch polls for the peak of memory. The figure that wait4 returns would include this process's own,
// which a child inherits across exec.
func (c *child) watch() {
	defer close(c.ended)
	exited := make(chan error)
	go func() { exited <- c.cmd.Wait() }()
	for {
		if p, err := procfs.NewProc(c.cmd.Process.Pid); err == nil {
			status, _ := p.NewStatus() // zero if it has just ended
			c.peak = max(c.peak, status.VmHWM)
		}
		select {
		case c.err = <-exited:
			return
		case <-time.After(pollEvery):
		}
	}
}

func (l *lab) killChildren() {
	for _, c := range l.children {
		c.kill()
	}
	l.children = nil
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // fails only if it has ended
	<-c.ended
}

// wait waits for the process to end well, and decodes the JSON that it printed unless into is nil.
func (c *child) wait(ctx context.Context, into any) error {
	select {
	case <-c.ended:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return c.blame(fmt.Errorf("it did not end within %s", patience))
	}
	if c.err != nil || into == nil {
		return c.blame(c.err)
	}
	return c.blame(json.Unmarshal([]byte(c.stdout.String()), into))
}

// stop has a daemon drain and end, or kills one that has no drain.
func (c *child) stop(ctx context.Context) error {
	if c.noDrain {
		c.kill()
		return nil
	}
	if err := c.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return c.blame(err)
	}
	return c.wait(ctx, nil)
}

// await polls until the process has brought something about.
func (c *child) await(ctx context.Context, done func() (bool, error)) error {
	return c.awaitEvery(ctx, pollEvery, done)
}

func (c *child) awaitEvery(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < patience; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-c.ended:
			return c.blame(fmt.Errorf("it ended early: %s", c.cmd.ProcessState))
		default:
		}
		if err := loop.Sleep(ctx, interval); err != nil {
			return err
		}
	}
	return c.blame(fmt.Errorf("its work was not done within %s", patience))
}

func (c *child) awaitLog(ctx context.Context, text string) error {
	return c.await(ctx, func() (bool, error) {
		log, err := os.ReadFile(c.log)
		return strings.Contains(string(log), text), err
	})
}

// blame adds the process's name and log to an error, if there is one.
func (c *child) blame(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(c.log)
	return fmt.Errorf("%s: %w\n%s", filepath.Base(c.cmd.Path), err, log)
}

// cpu returns the CPU time that the process has used so far.
func (c *child) cpu() (time.Duration, error) {
	select {
	case <-c.ended:
		return c.cmd.ProcessState.UserTime() + c.cmd.ProcessState.SystemTime(), nil
	default:
		return cpuOf(c.cmd.Process.Pid)
	}
}

func cpuOf(pid int) (time.Duration, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := p.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

// startBaseline runs this program again, as a baseline on the lab's servers.
func (l *lab) startBaseline(job baseline.Job) (*child, error) {
	job.Redis, job.DSN = l.redis.Addr, l.server.traits().dsn
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), baseline.Variable+"="+string(encoded))
	return l.start(cmd)
}

// runBaseline runs a baseline to its end. The time is its own account, which leaves out its start and its checks.
func (l *lab) runBaseline(ctx context.Context, job baseline.Job) (o baseline.Outcome, u usage, err error) {
	u, err = l.metered(ctx, func() error {
		c, err := l.startBaseline(job)
		if err != nil {
			return err
		}
		return c.wait(ctx, &o)
	})
	u.took, u.own = o.Took, u.own-o.SetupCPU
	return o, u, err
}
