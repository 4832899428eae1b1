package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// removedSpace is a keyspace of an earlier configuration that may have promoted keys left.
type removedSpace struct {
	ks        *keyspace.Keyspace
	unwrapped atomic.Bool // it has none left
}

// inheritRemoved notes the keyspaces that a reload has removed, renamed, or given other keys or another
// envelope. Nothing else would unwrap the keys that they promoted.
func (e *Engine) inheritRemoved(old *Engine) {
	earlier := slices.Clone(old.Config.Keyspaces)
	for _, r := range old.removed {
		if !r.unwrapped.Load() {
			earlier = append(earlier, r.ks)
		}
	}
	for _, was := range earlier {
		is := e.Config.Keyspaces.Named(was.Label)
		kept := is != nil && sameEnvelopes(is, was)
		if !kept && !was.Logical && !e.DryRun {
			e.removed = append(e.removed, &removedSpace{ks: was})
		}
	}
}

// sameEnvelopes reports whether either of two keyspaces can unwrap what the other has promoted.
func sameEnvelopes(a, b *keyspace.Keyspace) bool {
	sameKeys := a.Keys.String() == b.Keys.String() && a.Keys.Integers() == b.Keys.Integers()
	sameEncoding := a.Format.Storage == b.Format.Storage && a.Format.Text == b.Format.Text && a.Format.Expiry == b.Format.Expiry
	sameMembers := a.Format.ValueMember == b.Format.ValueMember && a.Format.ExpiryMember == b.Format.ExpiryMember
	return sameKeys && sameEncoding && sameMembers
}

// unwrapRemoved unwraps what a removed keyspace promoted. It returns once that is done, or ctx has ended.
func (e *Engine) unwrapRemoved(ctx context.Context, r *removedSpace) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	loop.Repeat(ctx, e.logOf(r.ks).Named("unwrap"), loop.Tick, func(ctx context.Context) error {
		found, err := hotkey.New(hotkey.Options{Store: e.Store, Submit: e.refresher.Submit}).Unwrap(ctx, r.ks)
		if err == nil && found == 0 {
			r.unwrapped.Store(true)
			done()
		}
		return err
	})
}
