// Stoker keeps a Redis cache in front of MySQL or PostgreSQL warm and fresh.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/daemon"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/source"
)

func main() {
	abortOnCrash()
	log.SetOutput(io.Discard) // net/http would print there what a loader sends out of turn
	limitMemory(baseMemory)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal drains; the second then ends the process
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// The exit codes.
const (
	exitDone    = 0
	exitFailed  = 1
	exitMisused = 2
)

// usageError is a fault in the command line.
type usageError struct{ error }

func misused(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errFound ends a command that has already reported the problem it found.
var errFound = errors.New("found a problem")

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := &cli{stdout: stdout, stderr: stderr}
	root := c.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errFound):
		return exitFailed
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "stoker: interrupted")
		return exitFailed
	}
	prefix := "stoker: "
	_, badConfig := errors.AsType[*config.Error](err)
	if badConfig {
		prefix = "" // each line starts with its file and line
	}
	for line := range strings.SplitSeq(strings.TrimSpace(prefix+err.Error()), "\n") {
		daemon.PrintError(stderr, display.Line(strings.ReplaceAll(line, "\t", "  ")))
	}
	if _, badUsage := errors.AsType[usageError](err); badUsage || !c.began {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitMisused
	}
	if badConfig || errors.Is(err, source.ErrConfig) {
		return exitMisused
	}
	return exitFailed
}
