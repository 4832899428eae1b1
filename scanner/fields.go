package scanner

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// findHashes notes the keys of a page whose fields are entries.
func (w *sweep) findHashes(keys []string) {
	for _, ks := range w.opts.Keyspaces {
		if ks.Keys.HasField() {
			w.hashes[ks] = entries.NewFieldScan(ks, keys)
		}
	}
}

// readFields counts the entries in some hashes, and hands them on. One hash may have millions, so its pages keep the
// sweep's pace as those of keys do.
func (w *sweep) readFields(ctx context.Context, ks *keyspace.Keyspace, scan *entries.FieldScan) error {
	field, handOn := entries.Entry{Entry: codec.Entry{Form: codec.Plain}}, w.handOn(ks)
	for tries := 1; scan.More(); tries++ {
		if err := w.await(ctx); err != nil {
			return err
		}
		began := time.Now()
		names, bytes, err := w.cache.ScanFields(ctx, scan)
		busy, now := time.Since(began), w.opts.Store.Now()
		if errors.Is(err, os.ErrDeadlineExceeded) && tries < pageTries {
			continue
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			handOn(name, field)
			w.Keyspaces[ks.Label].Count(name, field.Entry, now)
		}
		w.fieldPages, w.fields, w.bytes, tries = w.fieldPages+1, w.fields+int64(len(names)), w.bytes+bytes, 0
		if err := w.shard.rest(ctx, busy); err != nil {
			return err
		}
	}
	return nil
}
