// Package redisson reads and adds to an app's RBloomFilter, bit for bit as Redisson does. The filter
// is the app's: nothing here clears a bit or changes a config that exists.
package redisson

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// bitsPerCommand is the most bits that one command names, so that none holds Redis up.
const bitsPerCommand = 1000

// ErrChanged means that a write was meant for a filter which is no longer there.
var ErrChanged = errors.New("the app's filter was lost or made anew meanwhile")

//go:embed filter.lua
var writeSource string

var writeScript = redis.NewScript(writeSource)

// Filter is the app's filter of one keyspace. It is safe for concurrent use.
type Filter struct {
	rdb            redis.UniversalClient
	ks             *keyspace.Keyspace
	encoding       encoding
	bitmap, config string
}

// New returns the filter of a keyspace whose layout is Redisson's. It does not talk to Redis.
func New(rdb redis.UniversalClient, ks *keyspace.Keyspace) *Filter {
	r := ks.Bloom.Redisson
	f := &Filter{rdb: rdb, ks: ks, encoding: encoding{r.Codec, r.Element, ks.Keys}, bitmap: r.Name, config: r.Name + ":config"}
	if !strings.Contains(r.Name, "{") {
		f.config = "{" + r.Name + "}:config"
	}
	return f
}

func (f *Filter) failed(err error) error { return fmt.Errorf("the app's filter %q: %w", f.bitmap, err) }

// Snapshot is a filter's outline at one moment.
type Snapshot struct {
	Config Config
	Bytes  int64  // the bitmap's length so far
	Node   string // the run id of the server that has it
}

// In a script, INFO goes to the server that has the key.
const nodeSource = `return string.match(redis.call('INFO', 'server'), 'run_id:(%x+)') or ''`

// Snapshot reads the filter's outline.
func (f *Filter) Snapshot(ctx context.Context) (s Snapshot, err error) {
	pipe := f.rdb.Pipeline()
	config, length, node := pipe.HGetAll(ctx, f.config), pipe.StrLen(ctx, f.bitmap), pipe.Eval(ctx, nodeSource, []string{f.bitmap})
	_, err = pipe.Exec(ctx)
	if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return Snapshot{}, f.failed(err)
	}
	if err != nil || config.Scan(&s.Config) != nil || len(config.Val()) > 0 && !s.Config.sound() {
		return Snapshot{}, f.failed(fmt.Errorf("that key and %q are not an RBloomFilter; check bloom.name", f.config))
	}
	s.Bytes = length.Val()
	s.Node, _ = node.Val().(string)
	return s, nil
}

// Test returns the answer that the app would get for each key. With no filter, and for an id that the
// app's element type cannot hold, that is Unfiltered.
func (f *Filter) Test(ctx context.Context, keys ...string) ([]filter.Answer, error) {
	s, err := f.Snapshot(ctx)
	if err != nil || !s.Config.Exists() {
		return make([]filter.Answer, len(keys)), err
	}
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i], _ = f.ks.ID(key)
	}
	return f.test(ctx, s.Config, f.encoding, ids)
}

func (f *Filter) test(ctx context.Context, c Config, e encoding, ids []string) ([]filter.Answer, error) {
	answers := make([]filter.Answer, len(ids))
	offsets, encoded := offsetsOf(c, e, ids)
	bits, err := f.read(ctx, offsets)
	if err != nil {
		return answers, err
	}
	for _, i := range encoded {
		answers[i] = filter.Maybe
		if slices.Contains(bits[:c.Hashes], 0) {
			answers[i] = filter.Absent
		}
		bits = bits[c.Hashes:]
	}
	return answers, nil
}

// offsetsOf returns the bits of the ids that can be encoded, and the indexes of those ids.
func offsetsOf(c Config, e encoding, ids []string) (offsets []int64, encoded []int) {
	for i, id := range ids {
		if element, ok := e.append(nil, []byte(id)); ok {
			offsets, encoded = c.appendOffsets(offsets, element), append(encoded, i)
		}
	}
	return offsets, encoded
}

func (f *Filter) read(ctx context.Context, offsets []int64) (bits []int64, err error) {
	for chunk := range slices.Chunk(offsets, bitsPerCommand) {
		args := make([]any, 0, 2*len(chunk))
		for _, offset := range chunk {
			args = append(args, "u1", offset)
		}
		reply, err := f.rdb.BitFieldRO(ctx, f.bitmap, args...).Result()
		if err != nil {
			return nil, f.failed(err)
		}
		bits = append(bits, reply...)
	}
	return bits, nil
}

// Add adds a few ids to a filter that has config c.
func (f *Filter) Add(ctx context.Context, c Config, ids []string) error {
	offsets, _ := offsetsOf(c, f.encoding, ids)
	for chunk := range slices.Chunk(offsets, bitsPerCommand) {
		args := make([]any, len(chunk))
		for i, offset := range chunk {
			args[i] = offset
		}
		if err := f.write(ctx, "set", c, args...); err != nil {
			return err
		}
	}
	return nil
}

// write runs a step of filter.lua.
func (f *Filter) write(ctx context.Context, step string, c Config, args ...any) error {
	// The config's name brings the hash tag.
	keys := []string{f.bitmap, f.config, keyspace.Namespace + "merge:ours:" + f.config, keyspace.Namespace + "merge:theirs:" + f.config}
	switch done, err := writeScript.Run(ctx, f.rdb, keys, slices.Concat([]any{step}, c.fields(), args)...).Bool(); {
	case err != nil:
		return f.failed(err)
	case !done:
		return ErrChanged
	default:
		return nil
	}
}

// CheckEncoding fails if the filter holds some real ids under another codec or element than the
// configured ones. Bits merged under the wrong ones would crowd the filter for good.
func (f *Filter) CheckEncoding(ctx context.Context, c Config, ids []string) error {
	const convincing = 8 // ids found
	var own, most int
	var best encoding
	for _, e := range encodings(f.ks.Keys) {
		answers, err := f.test(ctx, c, e, ids)
		if err != nil {
			return err
		}
		found := len(slices.DeleteFunc(answers, func(a filter.Answer) bool { return a != filter.Maybe }))
		if e.codec == f.encoding.codec && e.element == f.encoding.element {
			own = found
		}
		if found > most {
			best, most = e, found
		}
	}
	if most < convincing || own*10 > most {
		return nil
	}
	return f.failed(fmt.Errorf("of %d real ids it has %d as configured, and %d with codec = %q and element = %q; set those",
		len(ids), own, most, best.codec, best.element))
}

// Keys returns the names of the app's bitmap and of its config.
func (f *Filter) Keys() []string { return []string{f.bitmap, f.config} }
