package bloomsync

import (
	"context"
	"fmt"
	"time"
)

// Top-ups are at least topUpEvery apart, and take at most one part in topUpShare of the time.
const (
	topUpEvery = 5 * time.Second
	topUpShare = 100
)

// TopUp merges every id into an app's filter that is not complete, and returns how long to wait before the
// next call. Redisson's reader refuses whatever the filter lacks, and only reading all ids finds a row that
// the polls pass over: one in an old gap, or with an id that is no growing integer.
//
// It needs no lease, since it only sets bits. It is apart from Tend so that it cannot delay the polls.
func (f *Filter) TopUp(ctx context.Context) (wait time.Duration, err error) {
	began := time.Now()
	err = f.topUp(ctx)
	if err != nil {
		return 0, fmt.Errorf("topping up the app's filter: %w", err)
	}
	took, before := time.Since(began), f.topUpTook
	f.topUpTook = took // one slow pass may have waited out a pause
	return max(topUpEvery, f.share().least, topUpShare*min(took, before)), nil
}

func (f *Filter) topUp(ctx context.Context) error {
	if f.app == nil || f.ks.Bloom.Announced {
		return nil
	}
	follower, err := f.follower(ctx)
	if err != nil || follower.hasEveryRow() {
		return err
	}
	// A filter that needs a build is left to that, which checks the encoding and the room.
	rec, err := f.loadRecord(ctx)
	if err != nil || rec.Build == "" {
		return err
	}
	state, err := f.app.State(ctx)
	if err != nil || !state.Intact() {
		return err
	}
	bits, b, err := f.gather(ctx, rec.Receipt.Config)
	if err == nil {
		_, err = bits.Merge(ctx, false)
	}
	release(b.Bytes)
	return err
}
