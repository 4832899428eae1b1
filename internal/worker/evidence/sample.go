package evidence

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// One sample scans up to scanPages pages, shared among the primaries.
	scanPages = 200
	// It ends early once each keyspace has enoughKeys whose ids are of one word, and keeps no more than one query takes.
	enoughKeys = 100
	mostKeys   = source.MaxBatch
)

// draw is the keys that a scan has found of one keyspace, by the kind of their ids.
type draw map[judge.IDKind][]string

func (d draw) enough() bool {
	for kind, keys := range d {
		if kind.IsOneWord() && len(keys) >= enoughKeys {
			return true
		}
	}
	return false
}

// keys takes from each kind in turn, so that an app's many keys for something else crowd out no entries.
func (d draw) keys() (keys []string) {
	kinds := slices.Sorted(maps.Keys(d))
	for i, more := 0, true; more && len(keys) < mostKeys; i++ {
		more = false
		for _, kind := range kinds {
			if i < len(d[kind]) {
				keys, more = append(keys, d[kind][i]), true
			}
		}
	}
	return keys[:min(len(keys), mostKeys)]
}

// Sample draws new keys for the next Review of each keyspace. In a cache that is too large for one sample, the next
// goes on where this one ended.
func (k *Keeper) Sample(ctx context.Context, keyspaces keyspace.Set) error {
	k.sampling.Lock()
	defer k.sampling.Unlock()
	draws := map[*keyspace.Keyspace]draw{}
	var scanned keyspace.Set
	for _, ks := range keyspaces {
		switch f := k.files[ks]; {
		case f.Values == nil && f.IDs == nil:
		case ks.Keys.Single():
			draws[ks] = draw{judge.KindOf(ks, ""): {ks.Key("")}}
		default:
			draws[ks], scanned = draw{}, append(scanned, ks)
		}
	}
	if err := k.scan(ctx, scanned, draws); err != nil {
		return err
	}
	for ks, d := range draws {
		f := k.files[ks]
		f.mu.Lock()
		f.sample = d.keys()
		f.mu.Unlock()
		select {
		case f.sampled <- struct{}{}:
		default:
		}
	}
	return nil
}

// Sampled signals when a keyspace has keys that no Review has seen.
func (k *Keeper) Sampled(ks *keyspace.Keyspace) <-chan struct{} { return k.files[ks].sampled }

// TakeBusy returns how long samples and reviews have kept Redis busy since it was last called.
func (k *Keeper) TakeBusy() time.Duration { return time.Duration(k.busy.Swap(0)) }

func (k *Keeper) scan(ctx context.Context, keyspaces keyspace.Set, draws map[*keyspace.Keyspace]draw) error {
	wanting := func(ks *keyspace.Keyspace) bool { return !draws[ks].enough() }
	shards, match, pace := k.Store.Shards(), entries.Pattern(keyspaces), loop.Pacer{Duty: 0.5}
	for _, sh := range shards {
		if k.Store.Down(sh.Key("")) {
			continue
		}
		// A scan that begins near the table's end goes on from its start, or it might see only the last few keys.
		wraps := k.cursors[sh] != 0
		for page := 0; page <= scanPages/len(shards) && slices.ContainsFunc(keyspaces, wanting); page++ {
			began := time.Now()
			keys, next, err := k.Store.Node(sh.Addr).Scan(ctx, k.cursors[sh], match, entries.PageSize).Result()
			if err != nil {
				return fmt.Errorf("sampling the entries on %s: %w", sh.Addr, err)
			}
			took := time.Since(began)
			k.busy.Add(int64(took))
			k.cursors[sh] = next
			for _, key := range keys {
				if ks, id := keyspaces.Owner(key); ks != nil {
					draws[ks].add(judge.KindOf(ks, id), key)
				}
			}
			if next == 0 && !wraps || pace.Rest(ctx, took) != nil {
				break
			}
			wraps = wraps && next != 0
		}
	}
	return ctx.Err()
}

func (d draw) add(kind judge.IDKind, key string) {
	const mostKinds = 8
	if keys, known := d[kind]; len(keys) < mostKeys && (known || kind.IsOneWord() || len(d) < mostKinds) && !slices.Contains(keys, key) {
		d[kind] = append(keys, key)
	}
}
