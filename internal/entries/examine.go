package entries

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
)

// UnknownType is the Type of an entry that is not of its keyspace's Redis type, until Redis has said which it is of.
const UnknownType = "unknown"

// examinedBytes is how much is read of a string where none was expected: enough for a number or a null marker.
const examinedBytes = 127

func ofAnotherType(expected string) Entry {
	return Entry{Entry: codec.Entry{Form: codec.Unreadable, Cause: "it is not a Redis " + expected}, Type: UnknownType}
}

// ReadToJudge is Read for a caller that has to decide what may be done to each entry. It also gives the TTL of
// those that cannot be read, and the Type of those that are of another, or of any.
func (c *Cache) ReadToJudge(ctx context.Context, f *codec.Format, keys []string, yield func(i int, e Entry) bool) error {
	if f.CutField != nil {
		return c.readFields(ctx, f, keys, yield)
	}
	type unreadable struct {
		i     int
		entry Entry
		ttl   *redis.DurationCmd
		kind  *redis.StatusCmd
		head  *redis.StringCmd
	}
	var odd []unreadable
	var size int
	pipe, stopped := c.rdb.Pipeline(), false
	failure := c.Read(ctx, f, keys, func(i int, e Entry) bool {
		if f.Storage == codec.AnyType && e.Form != codec.Missing {
			e.Type = UnknownType
		}
		if e.Comparable() && e.Form != codec.Unreadable {
			stopped = !yield(i, e)
			return !stopped
		}
		u := unreadable{i: i, entry: e, ttl: pipe.PTTL(ctx, keys[i])}
		if e.Type != "" {
			u.kind = pipe.Type(ctx, keys[i])
		}
		if e.Type != "" && f.Storage != codec.String && f.Storage != codec.Opaque {
			u.head = pipe.GetRange(ctx, keys[i], 0, examinedBytes)
		}
		if size += len(e.Raw); size > codec.MaxValueBytes { // which bounds what is held; only short values matter
			u.entry.Raw, u.entry.Form = "", codec.Oversize
		}
		odd = append(odd, u)
		return true
	})
	if stopped {
		return failure
	}
	_, _ = pipe.Exec(ctx) // each reply is examined instead
	for _, u := range odd {
		ttl, err := u.ttl.Result()
		if err != nil {
			return err
		}
		u.entry.TTL = ttl
		if u.kind != nil && u.kind.Err() == nil { // an ACL may deny TYPE
			u.entry.Type = u.kind.Val()
		}
		if u.head != nil {
			u.entry.Raw = u.head.Val()
		}
		if ttl == NoKey {
			u.entry = Entry{}
		}
		if !yield(u.i, u.entry) {
			break
		}
	}
	return failure
}

// Comparable reports whether Swap can tell if the key still holds the entry.
func (e Entry) Comparable() bool { return e.Type == "" && e.Form != codec.Oversize }

// Expires reports whether Redis will delete the entry by itself. It is not known of an envelope.
func (e Entry) Expires() bool {
	if e.TimedFields <= 0 || e.TTL != NoTTL {
		return e.TTL > 0
	}
	fields := 0
	for range codec.Fields(e.Raw) {
		fields++
	}
	return e.TimedFields == fields
}
