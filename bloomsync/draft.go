package bloomsync

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed" // the script
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/lease"
)

const (
	// chunkBytes and chunkMembers keep each command short.
	chunkBytes   = 128 << 10
	chunkMembers = 1000

	// stagingTTL is how long the upload of a build that crashed stays in Redis.
	stagingTTL = time.Minute
)

var errDisturbed = errors.New("the filter was unsealed, or Redis lost part of it, during the build")

//go:embed append.lua
var appendSource string

var appendChunk = redis.NewScript(appendSource)

// draft is the Redis side of one attempt at a build.
type draft struct {
	f     *Filter
	rdb   redis.UniversalClient
	lease *lease.Lease
	// staging is also the draft's token in the added set. While it is there, no add has been lost.
	staging string
	// The layouts that it uploaded in parts, if any, and that it set out to replace.
	parts, replaced filter.Layout
}

func (f *Filter) newDraft(l *lease.Lease) *draft {
	return &draft{f: f, rdb: f.opts.Store.Client, lease: l, staging: f.ks.Label.Key("bloom:staging:" + rand.Text())}
}

// step runs a step that needs the lease.
func (d *draft) step(ctx context.Context, name string, args ...any) error {
	switch outcome, err := d.f.step(ctx, name, d.staging, append([]any{d.lease.Token}, args...)...).Text(); {
	case err != nil:
		return fmt.Errorf("redis: %w", err)
	case outcome == "lost":
		return lease.ErrLost
	case outcome == "again":
		return errDisturbed
	default:
		return nil
	}
}

// begin puts the token in the added set and returns the set's other members, which are keys.
func (d *draft) begin(ctx context.Context, floor string) (members []string, err error) {
	if err := d.step(ctx, "begin", floor); err != nil {
		return nil, err
	}
	scan := d.rdb.SScan(ctx, d.f.ks.Label.Added(), 0, "", chunkMembers).Iterator()
	for member := range scan.Vals(ctx) {
		if member != filter.Seal && member != filter.Unsure && member != d.staging {
			members = append(members, member)
		}
	}
	if err := scan.Err(); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return members, nil
}

// publish uploads a filter and swaps it in: its one bitmap, or else the manifest of its parts.
func (d *draft) publish(ctx context.Context, maps *bitmaps, b Build) (err error) {
	root := maps.memory
	if maps.Parts > 1 {
		err = d.uploadParts(ctx, maps)
		if err != nil {
			return err
		}
		root = d.parts.Manifest()
	}
	err = d.upload(ctx, d.staging, root)
	if err != nil {
		return err
	}
	d.replaced, err = filter.LoadLayout(ctx, d.rdb, d.f.ks.Label)
	if err != nil {
		return err
	}
	return d.step(ctx, "publish", len(root), b.IDs, b.FalsePositiveRate, d.f.opts.Store.Now().UnixMilli(),
		d.f.ks.Bloom.Announced, shortLife.Milliseconds(), longLife.Milliseconds())
}

// forget removes members that the live bitmap now holds. It needs the lease, or else: we stall, another
// build starts, a key is announced again and missed by that build, and we remove it.
func (d *draft) forget(ctx context.Context, members []string) error {
	for chunk := range slices.Chunk(members, chunkMembers) {
		args := make([]any, len(chunk))
		for i, member := range chunk {
			args[i] = member
		}
		if err := d.step(ctx, "forget", args...); err != nil {
			return err
		}
	}
	return nil
}

// discard removes what a draft that was not published leaves, or else the parts that it replaced. If that
// fails, the keys expire and the next build removes the token.
func (d *draft) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	pipe := d.rdb.Pipeline()
	pipe.Unlink(ctx, d.staging)
	pipe.SRem(ctx, d.f.ks.Label.Added(), d.staging)
	_, err := pipe.Exec(ctx)
	if err != nil || max(d.parts.Parts, d.replaced.Parts) <= 1 {
		return
	}
	// A step whose reply was lost may have published the draft, so only Redis knows. With the token gone, none can now.
	live, err := filter.LoadLayout(ctx, d.rdb, d.f.ks.Label)
	if err != nil {
		return
	}
	for _, l := range []filter.Layout{d.parts, d.replaced} {
		if l != live {
			d.f.unlinkParts(ctx, l)
		}
	}
}

// upload writes a staging key in chunks.
func (d *draft) upload(ctx context.Context, staging string, content []byte) error {
	sent := 0
	for chunk := range slices.Chunk(content, chunkBytes) {
		// The client gets a copy, since the bitmaps' memory may be freed as soon as this returns.
		err := d.appendAt(ctx, staging, sent, bytes.Clone(chunk))
		if err != nil {
			return err
		}
		sent += len(chunk)
	}
	return nil
}

func (d *draft) appendAt(ctx context.Context, staging string, offset int, chunk []byte) error {
	length, err := appendChunk.Run(ctx, d.rdb, []string{staging}, offset, stagingTTL.Milliseconds(), chunk).Int()
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	if length != offset+len(chunk) {
		return errDisturbed
	}
	return nil
}
