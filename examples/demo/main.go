// Demo runs bin/stoker on config.hcl against a sample shop on private servers, and tells what it
// measured. Run it with `make demo`.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	code := 0
	switch err := run(ctx, os.Stdout); {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "\nInterrupted. The private servers are removed.")
		code = 130
	case err != nil:
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		code = 1
	}
	stop()
	os.Exit(code)
}

func run(ctx context.Context, out io.Writer) error {
	for _, path := range []string{binary, configFile} {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w; run `make demo` in the repository's root", err)
		}
	}
	fmt.Fprintf(out, "Starting a private Redis and MySQL, with a shop of %s products.\n", count(products))
	shop, err := openShop(ctx)
	if err != nil {
		return err
	}
	defer shop.close()

	fmt.Fprintf(out, "Running %s run --config %s\n\n", binary, configFile)
	daemon, err := startDaemon(ctx, shop)
	if err != nil {
		return err
	}
	s := story{out: out, shop: shop, daemon: daemon}
	if err := s.tell(daemon.alive); err != nil {
		_ = daemon.stop() // the first failure is the one to report
		return fmt.Errorf("%w\n\nThe daemon's log:\n%s", err, &daemon.log)
	}
	return nil
}
