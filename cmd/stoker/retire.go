package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

type retired struct {
	engine.Retirement
	Notes  []string `json:"notes"` // what the apps will notice
	DryRun bool     `json:"dry_run"`
}

func (c *cli) retireCommand() *cobra.Command {
	return c.writes(c.reports(&cobra.Command{
		Use:   "retire KEYSPACE",
		Short: "Take a keyspace out of Stoker's care, and leave its entries",
		Long: "Take a keyspace out of Stoker's care: unwrap the keys that were promoted, and remove its filter, pins and records.\n" +
			"It deletes no entry, leaves an app's Redisson filter alone, and can be run again if it is interrupted.\n" +
			"It refuses while a daemon tends the keyspace. Stop the daemons, or reload them without it, and give this command\n" +
			"a configuration that still has it.",
		Args: cobra.ExactArgs(1),
		RunE: connected(c, retiringKeyspace, c.retire),
	}))
}

func retiringKeyspace(cfg *config.Config, names []string) (*keyspace.Keyspace, error) {
	ks := cfg.All.Named(keyspace.Label(names[0]))
	if ks == nil {
		return nil, misused("there is no keyspace %.100q; the configuration has %s\n"+
			"If you have removed it, put its block back in a copy of the file and pass that with --config: only the block says\n"+
			"which keys and envelopes are its own. Leave the daemons' file as it is.",
			names[0], list(cfg.All, func(ks *keyspace.Keyspace) string { return string(ks.Label) }))
	}
	return ks, nil
}

func (c *cli) retire(ctx context.Context, e *engine.Engine, ks *keyspace.Keyspace) error {
	untended := func(ctx context.Context) error { return needUntended(ctx, e, ks) }
	result, err := e.Retire(ctx, ks, untended)
	if err != nil {
		return fmt.Errorf("%s is not retired: %w", ks.Label, err)
	}
	report := retired{Retirement: result, Notes: retirementNotes(ks, result), DryRun: c.dryRun}
	c.say("%s: %s unwrapped, %s removed", ks.Label,
		display.Plural(result.Unwrapped, "promoted key", "promoted keys"), display.Plural(len(result.Removed), "key of Stoker's", "keys of Stoker's"))
	err = c.print(report, func(w io.Writer) { describeRetirement(w, report) })
	if err != nil || !c.dryRun {
		return err
	}
	// A dry run is most wanted while the daemons still run, so it reports before it refuses.
	err = untended(ctx)
	if err != nil {
		return fmt.Errorf("%s cannot be retired yet: %w", ks.Label, err)
	}
	return nil
}

// needUntended fails if a running daemon has a keyspace's name or its keys, or does not say.
func needUntended(ctx context.Context, e *engine.Engine, ks *keyspace.Keyspace) error {
	daemons, err := status.Instances(ctx, e.Store)
	if err != nil {
		return fmt.Errorf("reading which daemons are running: %w", err)
	}
	for _, in := range daemons {
		if in.Keyspaces == nil { // its heartbeat has lapsed, but it may only be frozen
			return fmt.Errorf("the daemon %s does not say whether it tends it; stop that daemon, and retire again", in.Owner)
		}
		for name, key := range in.Keyspaces {
			switch {
			case name == ks.Label:
				return fmt.Errorf("the daemon %s tends it; stop that daemon, or reload it from a file without the keyspace, and retire again with a file that has it", in.Owner)
			case key == ks.Keys.String():
				return fmt.Errorf("the daemon %s tends its keys under the name %s; stop that daemon, and retire again", in.Owner, name)
			}
		}
	}
	return nil
}

func describeRetirement(w io.Writer, r retired) {
	const most = 20 // a filter can have a thousand parts
	for _, key := range r.Removed[:min(len(r.Removed), most)] {
		fmt.Fprintf(w, "  %s\n", display.Word(key))
	}
	if len(r.Removed) > most {
		fmt.Fprintf(w, "  and %s more, which --json lists\n", display.Number(len(r.Removed)-most))
	}
	fmt.Fprintf(w, "%s left, %s with no TTL", display.Plural(r.Entries, "entry is", "entries are"), display.Number(r.NoTTL))
	if r.NoTTL > 0 {
		fmt.Fprintf(w, ", such as %s", display.Word(r.NoTTLExample))
	}
	fmt.Fprintln(w, ".")
	for _, note := range r.Notes {
		fmt.Fprintln(w, display.Line(note))
	}
}

// retirementNotes says what the apps lose, and what they have to do in Stoker's place.
func retirementNotes(ks *keyspace.Keyspace, r engine.Retirement) []string {
	notes := []string{}
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(r.NoTTL > 0, "An entry with no TTL keeps its value until an app writes or deletes it, however its row changes.")
	note(ks.Logical && r.Entries > 0, "Envelopes stay envelopes, and are served past their expiry unless the app refreshes them, as the Go client does.")
	note(ks.Prewarm != nil || ks.Restore, "Only the app fills missing keys from now on, so it must not take a miss for a missing row.")
	note(ks.Follow != nil, "A changed row no longer reaches the cache unless the app deletes or writes its key.")
	switch {
	case ks.Bloom == nil:
	case ks.Bloom.Redisson != nil:
		notes = append(notes, fmt.Sprintf("The Redisson filter %q is the app's and stays, since contains() throws without it. "+
			"It refuses every new row that the app does not add itself: have the app add them, or stop asking it.", ks.Bloom.Redisson.Name))
	default:
		notes = append(notes, fmt.Sprintf("With no filter, ids that do not exist reach the database. The Go client stops announcing rows by itself; "+
			"any other app must stop its SADD to %s, or that set comes back and grows.", ks.Label.Added()))
	}
	return notes
}
