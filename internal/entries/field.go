package entries

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// fieldsAtOnce is how many fields are read, or scanned, in one round trip. Redis sends each value whole.
const fieldsAtOnce = 100

// readFields is Read for entries that are fields of hashes. It keeps only the start of each value.
func (c *Cache) readFields(ctx context.Context, f *codec.Format, names []string, yield func(i int, e Entry) bool) (failure error) {
	for from := 0; from < len(names); from += fieldsAtOnce {
		pipe := c.rdb.Pipeline()
		var replies []*redis.SliceCmd
		for _, name := range names[from:min(from+fieldsAtOnce, len(names))] {
			key, field := f.CutField(name)
			replies = append(replies, pipe.HMGet(ctx, key, codec.FieldSpellings(field)...))
		}
		_, _ = pipe.Exec(ctx) // each reply is examined instead
		for i, reply := range replies {
			if err := reply.Err(); err != nil && !isWrongType(err) {
				failure = cmp.Or(failure, err)
			} else if !yield(from+i, fieldEntry(reply.Val())) {
				return failure
			}
		}
	}
	return failure
}

func fieldEntry(values []any) Entry {
	for _, value := range values {
		if raw, exists := value.(string); exists {
			return Entry{Entry: codec.Entry{Form: codec.Plain, Raw: raw[:min(len(raw), examinedBytes)]}, Type: "string", TTL: NoTTL}
		}
	}
	return Entry{}
}

// DeleteFields implements Writer. An RMapCache of Redisson's keeps each field's expiry in a sorted set besides, which is left:
// it counts only while the field exists, and the app writes it anew with the field.
func (c *Cache) DeleteFields(ctx context.Context, f *codec.Format, names []string) ([]Result, error) {
	pipe, replies := c.rdb.Pipeline(), make([]*redis.IntCmd, len(names))
	for i, name := range names {
		key, field := f.CutField(name)
		replies[i] = pipe.HDel(ctx, key, codec.FieldSpellings(field)...)
	}
	_, _ = pipe.Exec(ctx)
	results := make([]Result, len(names))
	var failure error
	for i, reply := range replies {
		switch deleted, err := reply.Result(); {
		case deleted > 0:
			results[i] = Done
		case err == nil || isWrongType(err):
			results[i] = Refused
		default:
			failure = worse(failure, err)
		}
	}
	return results, failure
}

// hashesAtOnce is how many hashes are scanned in one round trip. Redis sends a small one whole.
const hashesAtOnce = 20

// FieldScan goes through the entries that are fields of some hashes.
type FieldScan struct {
	ks      *keyspace.Keyspace
	cursors []hashCursor // of the hashes that are not done
}

type hashCursor struct {
	key string
	at  uint64
}

// NewFieldScan returns a scan of those of some keys that hold a keyspace's fields.
func NewFieldScan(ks *keyspace.Keyspace, keys []string) *FieldScan {
	s, hashes := &FieldScan{ks: ks}, ks.Keys.RedisKeys()
	for _, key := range keys {
		if _, fits := hashes.ID(key); fits {
			s.cursors = append(s.cursors, hashCursor{key: key})
		}
	}
	return s
}

// More reports whether the scan has another page.
func (s *FieldScan) More() bool { return len(s.cursors) > 0 }

// ScanFields returns the names of the entries in a scan's next page, and how many bytes it has read. After an error the
// same page is next.
func (c *Cache) ScanFields(ctx context.Context, s *FieldScan) (names []string, bytes int, err error) {
	hashes := s.cursors[:min(len(s.cursors), hashesAtOnce)]
	pipe, replies := c.rdb.Pipeline(), make([]*redis.ScanCmd, len(hashes))
	for i, h := range hashes {
		replies[i] = pipe.HScan(ctx, h.key, h.at, "", int64(fieldsAtOnce/len(hashes)))
	}
	_, _ = pipe.Exec(ctx) // each reply is examined instead
	var unfinished []hashCursor
	for i, h := range hashes {
		pairs, next, err := replies[i].Result()
		if err != nil && !isWrongType(err) {
			return nil, 0, err
		}
		for pair := range slices.Chunk(pairs, 2) {
			bytes += len(pair[0]) + len(pair[1])
			if name := keyspace.FieldName(h.key, codec.PlainField(pair[0])); s.ks.Covers(name) {
				names = append(names, name)
			}
		}
		if next != 0 {
			unfinished = append(unfinished, hashCursor{h.key, next})
		}
	}
	s.cursors = slices.Replace(s.cursors, 0, len(hashes), unfinished...)
	return slices.Compact(slices.Sorted(slices.Values(names))), bytes, nil
}
