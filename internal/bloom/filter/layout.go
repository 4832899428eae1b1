package filter

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	headerBits = 3 * 64

	// MaxBits is the largest m that fits a Redis string of 512 MB.
	MaxBits = 1<<32 - headerBits

	// maxHashes is far above the 30 of the lowest false-positive rate that can be configured.
	maxHashes = 64

	// layoutWords is the length of a manifest, and so how much of the filter's key tells its layout.
	layoutWords = 5
)

// Layout says where a filter's bits are. The zero Layout stands for a filter that is missing or makes no sense.
//
// The key of a filter in one part holds its bitmap. That of a filter in several holds a manifest, which
// names them. Each build has parts of its own, which never change, so it does not matter when or where
// one is read. All that can change stays in the keyspace's slot: the manifest, the added set and its seal.
type Layout struct {
	M, K  uint64 // each part's size in bits, and the number of bits that a key sets
	Parts int
	Build int64 // tells the parts of one build from another's; 0 with one part
}

// PartBytes is the length of each part's bitmap, with its header.
func (l Layout) PartBytes() int64 { return headerBits/8 + 8*int64((l.M+63)/64) }

// Bytes is the length of all the bitmaps.
func (l Layout) Bytes() int64 { return int64(l.Parts) * l.PartBytes() }

// Header returns the start of each bitmap.
func (l Layout) Header() []byte { return words(l.M, l.K, l.M) }

// Manifest returns what the key of a filter in several parts holds. It starts with 0 where a bitmap has m,
// so a reader that knows of no parts takes the filter for missing.
func (l Layout) Manifest() []byte { return words(0, uint64(l.Parts), uint64(l.Build), l.M, l.K) }

func words(values ...uint64) (text []byte) {
	for _, v := range values {
		text = binary.BigEndian.AppendUint64(text, v)
	}
	return text
}

// Key names the bitmap of a part. No label has a colon, so a part's hash tag is no keyspace's.
func (l Layout) Key(label keyspace.Label, part int) string {
	if l.Parts <= 1 {
		return label.Bloom()
	}
	return fmt.Sprintf("%s{%s:%d}:bloom:%d", keyspace.Namespace, label, part, l.Build)
}

// Keys names every bitmap.
func (l Layout) Keys(label keyspace.Label) []string {
	keys := make([]string, l.Parts)
	for part := range keys {
		keys[part] = l.Key(label, part)
	}
	return keys
}

// Locate returns the part that a key belongs to, and the numbers of its bits there, as Redis counts them.
func (l Layout) Locate(key []byte) (part int, offsets []uint64) {
	offsets = bloom.Locations(key, uint(l.K))
	part = int(uint32(offsets[0]>>32) % uint32(l.Parts))
	for i, location := range offsets {
		// Redis counts bits from the top of each big-endian word, and the library from the bottom.
		offsets[i] = headerBits + ((location % l.M) ^ 63)
	}
	return part, offsets
}

// readBits queues one command that reads the first words of a key, and then some bits.
func readBits(ctx context.Context, pipe redis.Pipeliner, key string, offsets []uint64) *redis.IntSliceCmd {
	args := append(make([]any, 0, 2+3*(layoutWords+len(offsets))), "bitfield_ro", key)
	for word := range layoutWords {
		args = append(args, "get", "i64", 64*word)
	}
	for _, offset := range offsets {
		args = append(args, "get", "u1", offset)
	}
	cmd := redis.NewIntSliceCmd(ctx, args...)
	_ = pipe.Process(ctx, cmd) // only queues it
	return cmd
}

// splitBits parses the reply to readBits. One that was cut short ends in zeros, so any error counts as no filter.
func splitBits(cmd *redis.IntSliceCmd) (l Layout, bits []int64) {
	reply, err := cmd.Result()
	if err != nil || len(reply) < layoutWords {
		return Layout{}, nil
	}
	switch {
	case reply[0] == reply[2]:
		l = Layout{M: uint64(reply[0]), K: uint64(reply[1]), Parts: 1}
	case reply[0] == 0 && reply[1] > 1 && reply[1] <= keyspace.MaxFilterParts && reply[2] > 0:
		l = Layout{M: uint64(reply[3]), K: uint64(reply[4]), Parts: int(reply[1]), Build: reply[2]}
	}
	if l.M < 1 || l.M > MaxBits || l.K < 1 || l.K > maxHashes {
		return Layout{}, nil
	}
	return l, reply[layoutWords:]
}

// LoadLayout reads the layout of a keyspace's filter.
func LoadLayout(ctx context.Context, rdb redis.Cmdable, label keyspace.Label) (Layout, error) {
	pipe := rdb.Pipeline()
	reply := readBits(ctx, pipe, label.Bloom(), nil)
	_, err := pipe.Exec(ctx)
	if err != nil {
		return Layout{}, fmt.Errorf("reading the filter %s: %w", label.Bloom(), err)
	}
	l, _ := splitBits(reply)
	return l, nil
}
