package scanner

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// findings are examples of the trouble that a sweep saw. A slow sweep polls them, and hurries once one is put right:
//   - a late entry that could then be refreshed was missed, and so others may have been;
//   - the counts that status shows, and alerts fire on, are out of date.
//
// Trouble that lasts, such as a row that cannot be cached, thus costs no sweeps.
type findings struct {
	oldest, newest finding // of the late entries
	odd            finding // unreadable or oversize
	lock           string  // held too long
}

// finding is an entry as it was seen. The zero finding is none.
type finding struct {
	ks     *keyspace.Keyspace
	key    string
	form   codec.Form
	expiry time.Time
}

func (f *findings) noteLate(late finding) {
	if f.oldest.ks == nil || late.expiry.Before(f.oldest.expiry) {
		f.oldest = late
	}
	if f.newest.ks == nil || late.expiry.After(f.newest.expiry) {
		f.newest = late
	}
}

// outdated reports whether a finding has changed. A failure is left for the sweep to meet.
func (w *sweep) outdated(ctx context.Context, found findings) bool {
	if w.changed(ctx, found.oldest) || found.newest != found.oldest && w.changed(ctx, found.newest) {
		return true
	}
	// An app may write odd entries all the time, and those call only for new counts.
	if time.Since(w.shard.recounted) < w.restCycle()/2 {
		return false
	}
	gone := w.changed(ctx, found.odd)
	if !gone && found.lock != "" {
		missing, _ := w.cache.Missing(ctx, []string{found.lock})
		gone = len(missing) > 0
	}
	if gone {
		w.shard.recounted = time.Now()
	}
	return gone
}

func (w *sweep) changed(ctx context.Context, f finding) bool {
	if f.ks == nil {
		return false
	}
	e, err := w.cache.ReadOne(ctx, &f.ks.Format, f.key)
	return err == nil && (e.Form != f.form || !e.Expiry.Equal(f.expiry))
}
