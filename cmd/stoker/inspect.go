package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/cli/human"
	"github.com/cache-stoker/stoker/internal/cli/terminal"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

type inspected struct {
	engine.Inspection
	Follow string `json:"follow,omitempty"` // the action; "" if the keyspace is not followed
}

func (c *cli) inspectCommand() *cobra.Command {
	choose := func(cfg *config.Config, keys []string) (keysOf, error) {
		ks, err := ownerOf(cfg, keys[0])
		return keysOf{ks, keys}, err
	}
	return c.reports(&cobra.Command{
		Use:   "inspect KEY",
		Short: "Show a key's form, expiry and lock, the filter's answer, and whether it is hot",
		Args:  cobra.ExactArgs(1),
		RunE: connected(c, choose, func(ctx context.Context, e *engine.Engine, chosen keysOf) error {
			in, err := inspect(ctx, e, chosen.ks, chosen.keys[0])
			if err != nil {
				return err
			}
			return c.print(in, func(w io.Writer) { describeKey(w, in, e.Store.Now()) })
		}),
	})
}

func inspect(ctx context.Context, e *engine.Engine, ks *keyspace.Keyspace, key string) (in inspected, err error) {
	in.Inspection, err = e.Inspect(ctx, ks, key)
	if ks.Follow != nil {
		in.Follow = ks.Follow.Action()
	}
	if ks.Format.Storage == codec.AnyType && in.Form != codec.Missing.String() {
		in.Cause, in.Expiry = "only its app writes it, so any value will do", time.Time{}
	}
	return in, err
}

func describeKey(w io.Writer, in inspected, now time.Time) {
	ttl := func(seconds float64, missing, endless, prefix string) string {
		switch seconds {
		case float64(entries.NoKey):
			return missing
		case float64(entries.NoTTL):
			return endless
		}
		return prefix + human.Seconds(seconds)
	}
	fmt.Fprintf(w, "key\t%s\nkeyspace\t%s\n", terminal.Word(in.Key), in.Keyspace)
	switch {
	case in.Cause != "":
		fmt.Fprintf(w, "form\t%s: %s\n", in.Form, in.Cause)
	case in.Bytes > 0:
		fmt.Fprintf(w, "form\t%s, %d bytes\n", in.Form, in.Bytes)
	default:
		fmt.Fprintf(w, "form\t%s\n", in.Form)
	}
	if !in.Expiry.IsZero() {
		fmt.Fprintf(w, "expiry\t%s (%s)\n", in.Expiry.Local().Format(time.RFC3339), human.Relative(in.Expiry, now))
	}
	fmt.Fprintf(w, "redis ttl\t%s\n", ttl(in.TTL, "-", "none", ""))
	fmt.Fprintf(w, "lock\t%s is %s\n", terminal.Word(in.Lock), ttl(in.LockTTL, "free", "held with no TTL; delete it", "held for up to "))
	if in.Filter != "" {
		fmt.Fprintf(w, "filter\t%s\n", in.Filter)
	}
	if in.Follow != "" {
		fmt.Fprintf(w, "followed\tyes, with action %s; `stoker status` shows the lag\n", in.Follow)
	}
	if in.Hot == nil {
		fmt.Fprintln(w, "hot\tno")
	} else {
		fmt.Fprintf(w, "hot\tyes, %.0f reads/s, %s\n", in.Hot.QPS, hotUntil(*in.Hot, now))
	}
}
