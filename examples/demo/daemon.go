package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/cache-stoker/stoker/internal/servers"
)

const (
	binary     = "bin/stoker"
	configFile = "config.hcl"
)

// daemon is a running `stoker run`.
type daemon struct {
	started time.Time
	alive   context.Context // ends when the process does, or on an interrupt
	log     bytes.Buffer    // to be read only after stop

	env    []string
	cmd    *exec.Cmd
	exited chan struct{}
}

func startDaemon(ctx context.Context, shop *shop) (*daemon, error) {
	listen, err := servers.FreeAddr()
	if err != nil {
		return nil, err
	}
	// These come last, so they win over settings in the environment that name real servers.
	d := &daemon{exited: make(chan struct{}), env: append(os.Environ(),
		"STOKER_MYSQL_DSN="+shop.dsn, "STOKER_REDIS_ADDR="+shop.redis.Options().Addr, "STOKER_HTTP_LISTEN="+listen)}
	d.cmd = d.command(context.WithoutCancel(ctx), "run")
	d.cmd.Stdout, d.cmd.Stderr = &d.log, &d.log
	d.started = time.Now()
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	var ended context.CancelCauseFunc
	d.alive, ended = context.WithCancelCause(ctx)
	go func() {
		_ = d.cmd.Wait() // ProcessState has the outcome
		ended(fmt.Errorf("the daemon ended: %s", d.cmd.ProcessState))
		close(d.exited)
	}()
	return d, nil
}

func (d *daemon) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, append(args, "--config", configFile)...)
	cmd.Env = d.env
	return cmd
}

// do runs a one-shot command beside the daemon.
func (d *daemon) do(ctx context.Context, args ...string) error {
	if out, err := d.command(ctx, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("stoker %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

// stop sends SIGTERM, and fails unless the daemon ends cleanly. It may be called more than once.
func (d *daemon) stop() error {
	_ = d.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has already ended
	kill := time.AfterFunc(15*time.Second, func() { _ = d.cmd.Process.Kill() })
	defer kill.Stop()
	<-d.exited
	if !d.cmd.ProcessState.Success() {
		return fmt.Errorf("the daemon did not end cleanly on SIGTERM: %s", d.cmd.ProcessState)
	}
	return nil
}
