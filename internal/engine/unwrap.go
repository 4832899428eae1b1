package engine

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// inheritRemoved notes the keyspaces that a reload has removed, renamed, or given other keys or another
// envelope. Nothing else would unwrap the keys that they promoted.
func (e *Engine) inheritRemoved(old *Engine) {
	for _, was := range slices.Concat(old.Config.Keyspaces, old.removed) {
		_, done := old.unwrapped.Load(was)
		is := e.Config.Keyspaces.Named(was.Label)
		kept := is != nil && is.Keys.String() == was.Keys.String() && is.Keys.Integers() == was.Keys.Integers() &&
			is.Format.Storage == was.Format.Storage && is.Format.Text == was.Format.Text && is.Format.Expiry == was.Format.Expiry &&
			is.Format.ValueMember == was.Format.ValueMember && is.Format.ExpiryMember == was.Format.ExpiryMember
		if !done && !kept && !was.Logical && !e.DryRun {
			e.removed = append(e.removed, was)
		}
	}
}

// unwrapRemoved unwraps what a removed keyspace promoted. It returns once that is done, or ctx has ended.
func (e *Engine) unwrapRemoved(ctx context.Context, ks *keyspace.Keyspace) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	loop.Repeat(ctx, e.logOf(ks).Named("unwrap"), loop.Tick, func(ctx context.Context) error {
		found, err := e.unwrapper(e.refresher.Unwrap).Unwrap(ctx, ks)
		if err == nil && found == 0 {
			e.unwrapped.Store(ks, true)
			done()
		}
		return err
	})
}

// unwrapper returns a Tracker that serves only to unwrap, and hands each batch of envelopes to unwrap.
func (e *Engine) unwrapper(unwrap func(context.Context, *keyspace.Keyspace, []string) (outcome.Counts, error)) *hotkey.Tracker {
	return hotkey.New(hotkey.Options{Store: e.Store, Demote: unwrap})
}
