package entries

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
)

// What Redis answers in place of a TTL.
const (
	NoTTL time.Duration = -1
	NoKey time.Duration = -2
)

// headBytes is how much of a value is asked for before its length is known.
const headBytes = 8 << 10

// Entry is an entry as it was read. The Expiry of a plain entry or a marker is the end of its TTL, or
// zero if it has none.
type Entry struct {
	codec.Entry
	TTL time.Duration // what Redis said of a plain entry, a marker, or an entry that was examined
	// Type is the Redis type of an entry that is not of its keyspace's: UnknownType until it is examined.
	Type string
	// TimedFields is how many fields of a hash have TTLs of their own; -1 if Redis would not say.
	TimedFields int

	readAt time.Time
	hash   bool
}

// Read hands yield the entry at each key, in no set order, until yield returns false. However large
// the values are, it holds a few megabytes of them at a time. Keys that could not be read are left
// out, and the first such failure is returned.
func (c *Cache) Read(ctx context.Context, f *codec.Format, keys []string, yield func(i int, e Entry) bool) error {
	if f.CutField != nil {
		return c.readFields(ctx, f, keys, yield)
	}
	r := reading{Cache: c, format: f, keys: keys, yield: yield}
	switch f.Storage {
	case codec.AnyType:
		r.dates(ctx, r.emit)
	case codec.Hash:
		r.hashes(ctx)
	default:
		r.strings(ctx)
	}
	return r.failure
}

// Count is Read for a caller that needs only forms and expiries. It reads no value that could not show either.
func (c *Cache) Count(ctx context.Context, f *codec.Format, keys []string, yield func(i int, e Entry) bool) error {
	if f.Storage != codec.String && f.NoNullMarker {
		f = &codec.Format{Storage: codec.AnyType}
	}
	return c.Read(ctx, f, keys, yield)
}

// ReadOne reads the entry at one key.
func (c *Cache) ReadOne(ctx context.Context, f *codec.Format, key string) (entry Entry, err error) {
	err = c.Read(ctx, f, []string{key}, func(_ int, e Entry) bool { entry = e; return true })
	return entry, err
}

type reading struct {
	*Cache
	format  *codec.Format
	keys    []string
	yield   func(int, Entry) bool
	stopped bool
	failure error
}

// send leaves each command's error in the command.
func (r *reading) send(ctx context.Context, pipe redis.Pipeliner) {
	r.timed(func() { _, _ = pipe.Exec(ctx) })
}

func (r *reading) timed(roundTrip func()) {
	began := time.Now()
	roundTrip()
	if r.waited != nil {
		*r.waited += time.Since(began)
	}
}

func (r *reading) emit(i int, e Entry) { r.stopped = r.stopped || !r.yield(i, e) }

// dates hands on each key as a plain entry with no value, or as a missing one.
func (r *reading) dates(ctx context.Context, yield func(i int, e Entry)) {
	ttls := map[int]time.Duration{}
	r.timed(func() {
		r.failure = r.TTLs(ctx, r.keys, func(i int, ttl time.Duration) { ttls[i] = ttl })
	})
	now, readAt := r.now(), time.Now()
	for i, ttl := range ttls {
		yield(i, dated(codec.Entry{Form: codec.Plain}, ttl, now, readAt))
	}
}

// dated gives a plain entry or a marker the TTL that Redis has just said.
func dated(e codec.Entry, ttl time.Duration, now, readAt time.Time) Entry {
	if ttl == NoKey {
		return Entry{}
	}
	if ttl != NoTTL {
		e.Expiry = now.Add(ttl)
	}
	return Entry{Entry: e, TTL: ttl, readAt: readAt}
}

// sized is the index of a key, and the length of its value.
type sized struct {
	i     int
	bytes int64
}

// inGroups fetches long values a few megabytes at a time, and emits those that are too long as such.
func (r *reading) inGroups(long []sized, fetch func(group []int) (longer []int)) {
	var group, oversize []int
	var size int64
	for n, value := range long {
		if value.bytes > codec.MaxValueBytes {
			oversize = append(oversize, value.i)
		} else {
			group, size = append(group, value.i), size+value.bytes
		}
		if size >= codec.MaxValueBytes || n == len(long)-1 {
			oversize = append(oversize, fetch(group)...)
			group, size = nil, 0
		}
	}
	for _, i := range oversize {
		r.emit(i, Entry{Entry: codec.Entry{Form: codec.Oversize}})
	}
}

// strings is Read for strings.
func (r *reading) strings(ctx context.Context) {
	all := make([]int, len(r.keys))
	for i := range all {
		all[i] = i
	}
	var longer []int
	inSteps(ctx, len(all), func(from, to int) { longer = append(longer, r.fetch(ctx, all[from:to], headBytes)...) })
	pipe := r.rdb.Pipeline()
	lengths := make([]*redis.IntCmd, len(longer))
	for n, i := range longer {
		lengths[n] = pipe.StrLen(ctx, r.keys[i])
	}
	r.send(ctx, pipe)
	var long []sized
	for n, i := range longer {
		length, err := lengths[n].Result()
		r.failure = cmp.Or(r.failure, err)
		if err == nil {
			long = append(long, sized{i, length})
		}
	}
	r.inGroups(long, func(group []int) []int { return r.fetch(ctx, group, codec.MaxValueBytes) })
}

// isWrongType also knows the error inside the words that Redis 6 puts round a script's.
func isWrongType(err error) bool { return err != nil && strings.Contains(err.Error(), "WRONGTYPE") }

// fetch emits the chosen entries that are no longer than limit, and returns the others.
func (r *reading) fetch(ctx context.Context, chosen []int, limit int64) (longer []int) {
	if r.stopped {
		return nil
	}
	pipe := r.rdb.Pipeline()
	values := make([]*redis.StringCmd, len(chosen))
	for n, i := range chosen {
		values[n] = pipe.GetRange(ctx, r.keys[i], 0, limit)
	}
	r.send(ctx, pipe)

	type undated struct {
		i     int
		entry codec.Entry
		ttl   *redis.DurationCmd
		size  *redis.IntCmd
	}
	var rest []undated
	for n, i := range chosen {
		switch raw, err := values[n].Result(); {
		case isWrongType(err):
			r.emit(i, ofAnotherType("string"))
		case err != nil:
			r.failure = cmp.Or(r.failure, err)
		case int64(len(raw)) > limit:
			longer = append(longer, i)
		case raw == "":
			// GETRANGE says that of a missing key too, and the key may be created before we ask again.
			rest = append(rest, undated{i, r.format.Parse(raw), pipe.PTTL(ctx, r.keys[i]), pipe.StrLen(ctx, r.keys[i])})
		default:
			if e := r.format.Parse(raw); e.Form == codec.Plain || e.Form == codec.Marker {
				rest = append(rest, undated{i, e, pipe.PTTL(ctx, r.keys[i]), nil})
			} else {
				r.emit(i, Entry{Entry: e})
			}
		}
	}
	r.send(ctx, pipe)

	now, readAt := r.now(), time.Now()
	for _, u := range rest {
		switch ttl, err := u.ttl.Result(); {
		case err != nil:
			r.failure = cmp.Or(r.failure, err)
		case u.size != nil && u.size.Val() > 0:
			r.emit(u.i, Entry{})
		default:
			r.emit(u.i, dated(u.entry, ttl, now, readAt))
		}
	}
	return longer
}

// TTLs hands yield each key's TTL, NoTTL or NoKey. It treats failures as Read does.
func (c *Cache) TTLs(ctx context.Context, keys []string, yield func(i int, ttl time.Duration)) error {
	pipe := c.rdb.Pipeline()
	ttls := make([]*redis.DurationCmd, len(keys))
	for i, key := range keys {
		ttls[i] = pipe.PTTL(ctx, key)
	}
	_, err := pipe.Exec(ctx)
	for i, cmd := range ttls {
		if cmd.Err() == nil {
			yield(i, cmd.Val())
		}
	}
	return err
}

// Missing returns those of the keys that do not exist.
func (c *Cache) Missing(ctx context.Context, keys []string) (missing []string, err error) {
	err = c.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		if ttl == NoKey {
			missing = append(missing, keys[i])
		}
	})
	return missing, err
}
