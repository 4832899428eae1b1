package bloomsync

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

// No script can reach both a filter's parts and its lease, seal or manifest, and none needs to. Readers
// find parts only through the manifest, which is published and renewed just as a bitmap is,
// and a part that is missing refuses nothing. So all that is done here is to keep parts while a manifest
// names them, and no longer.
const (
	// KeepEvery is how often KeepParts is to be called.
	KeepEvery = 5 * time.Second

	// unlinkTogether is how many parts Redis is asked to free in one go, which it does in its main thread.
	unlinkTogether = 4
)

var errPartLost = errors.New("a part of the filter is gone")

//go:embed rename.lua
var renameSource string

var renamePart = redis.NewScript(renameSource)

// uploadParts gives Redis every part, under names that no reader knows until the manifest is published.
func (d *draft) uploadParts(ctx context.Context, maps *bitmaps) error {
	d.parts = maps.Layout
	d.parts.Build = 1 + rand.Int64N(math.MaxInt64)
	keys, renewed := d.parts.Keys(d.f.ks.Label), time.Now()
	for part, key := range keys {
		err := d.upload(ctx, stagingOf(key), maps.part(part))
		if err != nil {
			return err
		}
		length, err := renamePart.Run(ctx, d.rdb, []string{stagingOf(key), key}).Int64()
		if err != nil {
			return fmt.Errorf("redis: %w", err)
		}
		if length != maps.PartBytes() {
			return errDisturbed
		}
		if part < len(keys)-1 && time.Since(renewed) < stagingTTL/4 {
			continue
		}
		// The first parts must last as long as the upload does, and all must be there at its end.
		renewed = time.Now()
		err = d.f.renewParts(ctx, keys[:part+1], stagingTTL)
		if errors.Is(err, errPartLost) {
			return errDisturbed
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func stagingOf(part string) string { return part + ":staging" }

// renewParts sets the TTL of parts, and keeps them from being what eviction takes first.
func (f *Filter) renewParts(ctx context.Context, keys []string, ttl time.Duration) error {
	pipe := f.opts.Store.Client.Pipeline()
	found := make([]*redis.BoolCmd, len(keys))
	for i, key := range keys {
		found[i] = pipe.PExpire(ctx, key, ttl)
		pipe.Touch(ctx, key)
	}
	_, err := pipe.Exec(ctx)
	if err != nil {
		return fmt.Errorf("renewing the filter's parts: %w", err)
	}
	lost := slices.IndexFunc(found, func(cmd *redis.BoolCmd) bool { return !cmd.Val() })
	if lost >= 0 {
		return fmt.Errorf("%w: %s", errPartLost, keys[lost])
	}
	return nil
}

// KeepParts has the parts of the live filter, if it has several, outlast their manifest by a minute. If
// one is gone it drops the filter, so that Tend asks for a rebuild. It is apart from Tend so that a shard
// that hangs cannot delay the polls for new ids.
func (f *Filter) KeepParts(ctx context.Context) error {
	if f.app != nil {
		return nil
	}
	rdb, label := f.opts.Store.Client, f.ks.Label
	live, err := filter.LoadLayout(ctx, rdb, label)
	if err != nil || live.Parts <= 1 {
		return err
	}
	life, err := rdb.PTTL(ctx, label.Bloom()).Result()
	if err != nil {
		return fmt.Errorf("renewing the filter's parts: %w", err)
	}
	err = f.renewParts(ctx, live.Keys(label), max(life, 0)+stagingTTL)
	if !errors.Is(err, errPartLost) {
		return err
	}
	reason, err := f.step(ctx, "drop", "", live.Manifest(), err.Error()).Text()
	if err != nil {
		return fmt.Errorf("checking the filter: %w", err)
	}
	if reason != "" {
		f.opts.Log.Warn("the filter refuses nothing until it is rebuilt", "reason", reason)
		f.unlinkParts(ctx, live)
	}
	return nil
}

// unlinkParts frees parts that no manifest names. Those that it cannot reach expire.
func (f *Filter) unlinkParts(ctx context.Context, l filter.Layout) {
	if l.Parts <= 1 {
		return
	}
	for keys := range slices.Chunk(l.Keys(f.ks.Label), unlinkTogether) {
		pipe := f.opts.Store.Client.Pipeline()
		for _, key := range keys {
			pipe.Unlink(ctx, key)
			pipe.Unlink(ctx, stagingOf(key))
		}
		_, _ = pipe.Exec(ctx)
	}
}
