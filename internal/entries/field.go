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

// ScanFields returns the names of some of a keyspace's entries in one hash, and the cursor for the next; 0 after the last.
func (c *Cache) ScanFields(ctx context.Context, ks *keyspace.Keyspace, key string, cursor uint64) (names []string, next uint64, err error) {
	pairs, next, err := c.rdb.HScan(ctx, key, cursor, "", fieldsAtOnce).Result()
	if isWrongType(err) {
		return nil, 0, nil
	}
	for pair := range slices.Chunk(pairs, 2) {
		if name := keyspace.FieldName(key, codec.PlainField(pair[0])); ks.Covers(name) {
			names = append(names, name)
		}
	}
	return names, next, err
}
