package engine

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/loop"
)

// inheritRetired notes the keyspaces that a reload has removed, renamed, or given other keys or another
// envelope. Nothing else would unwrap the keys that they promoted.
func (e *Engine) inheritRetired(old *Engine) {
	for _, was := range slices.Concat(old.Config.Keyspaces, old.retired) {
		_, done := old.unwrapped.Load(was)
		is := e.Config.Keyspaces.Named(was.Label)
		kept := is != nil && is.Keys.String() == was.Keys.String() && is.Keys.Integers() == was.Keys.Integers() &&
			is.Format.Storage == was.Format.Storage && is.Format.Text == was.Format.Text && is.Format.Expiry == was.Format.Expiry &&
			is.Format.ValueMember == was.Format.ValueMember && is.Format.ExpiryMember == was.Format.ExpiryMember
		if !done && !kept && !was.Logical && !e.DryRun {
			e.retired = append(e.retired, was)
		}
	}
}

// retire unwraps what a keyspace promoted. It returns once that is done, or ctx has ended.
func (e *Engine) retire(ctx context.Context, ks *keyspace.Keyspace) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	loop.Repeat(ctx, e.logOf(ks).Named("unwrap"), loop.Tick, func(ctx context.Context) error {
		left, err := e.tracker.Unwrap(ctx, ks)
		if err == nil && left == 0 {
			e.unwrapped.Store(ks, true)
			done()
		}
		return err
	})
}
