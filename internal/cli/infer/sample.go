package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// A draft rests on so many entries at most, of so many bytes together.
const (
	sampleSize  = 200
	sampleBytes = 32 << 20
)

// object is a JSON object's members.
type object = map[string]gjson.Result

// specimen is one cached entry, and the rows of its id.
type specimen struct {
	key, id string
	raw     string        // a string's bytes, or the value of a hash
	hash    bool          // it is a Redis hash
	unread  string        // what it is, if it was not read
	ttl     time.Duration // in Redis; negative for none
	rows    []object      // by the columns' own names, with times as MySQL prints them

	value  gjson.Result // what is in the envelope, or else raw: as a string if that is no JSON
	expiry gjson.Result // if it is an envelope
}

// otherTypes names what TYPE can answer besides a string and a hash.
var otherTypes = map[string]string{
	"list": "a Redis list", "set": "a Redis set", "zset": "a sorted set", "stream": "a Redis stream", "ReJSON-RL": "a RedisJSON document",
}

// gather reads the table's columns, a sample of the entries, and their rows.
func (d *draft) gather(ctx context.Context, st *redisconn.Store, src *mysql.Server, duty float64) error {
	t, err := src.Budget().Acquire(ctx, budget.Bulk)
	if err != nil {
		return err
	}
	defer t.Release()
	r := reader{src, t}
	if err := d.describe(ctx, r); err != nil {
		return err
	}
	given, err := d.given()
	if err != nil {
		return err
	}
	keys, err := d.sampleKeys(ctx, st, duty, d.holdsIntegers(given))
	if err != nil {
		return err
	}
	if err := d.readEntries(ctx, st, keys); err != nil {
		return err
	}
	if err := d.locate(ctx, r, given); err != nil {
		return err
	}
	return d.readRows(ctx, r)
}

// sampleKeys returns some keys of the pattern. Where the ids should be integers, other keys under the same
// prefix must not crowd those out, and are sampled beside them in case the ids are not.
func (d *draft) sampleKeys(ctx context.Context, st *redisconn.Store, duty float64, integers bool) ([]string, error) {
	ks := &keyspace.Keyspace{Keys: d.keys, Lock: keyspace.PresetLock(d.preset, d.keys)}
	expected, _ := keyspace.ParseTemplate(d.Key, integers) // Run has checked the pattern
	var keys, others []string
	serialized := 0
	errEnough := errors.New("enough keys")
	// SCAN's order is that of the keys' hashes, so the first ones are as good as any.
	err := audit.Scan(ctx, st, ks, duty, func(key string) error {
		_, isExpected := expected.ID(key)
		switch {
		case audit.IsSerialized(ks, key):
			serialized++
		case isExpected:
			keys = append(keys, key)
		case len(others) < sampleSize:
			others = append(others, key)
		}
		if len(keys) == sampleSize {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	if serialized > len(keys) {
		return nil, fmt.Errorf("an entry under %q cannot be read or written by Stoker: %s", d.Key, audit.SerializedKey)
	}
	return append(keys, others...), nil
}

// readEntries makes a specimen of each key that is still there, whatever its type. It asks for the types only
// of those that are no strings, so that strings need no more than the daemon's ACL.
func (d *draft) readEntries(ctx context.Context, st *redisconn.Store, keys []string) error {
	cache := entries.New(st.Client, st.Now)
	var all []*specimen
	err := cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		id, _ := d.keys.ID(keys[i])
		all = append(all, &specimen{key: keys[i], id: id, ttl: ttl})
	})
	if err != nil {
		return err
	}
	d.now = st.Now()
	others, err := d.readValues(ctx, cache, codec.Opaque, all)
	if err != nil {
		return err
	}

	pipe := st.Client.Pipeline()
	types := make([]*redis.StatusCmd, len(others))
	for i, s := range others {
		types[i] = pipe.Type(ctx, s.key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("asking for the type of keys that are no strings: %w", err)
	}
	var hashes []*specimen
	for i, s := range others {
		switch name := types[i].Val(); name {
		case "none", "string": // it has changed meanwhile
		case "hash":
			hashes = append(hashes, s)
		default:
			s.unread = cmp.Or(otherTypes[name], "of a Redis module's type")
			d.specimens = append(d.specimens, s)
		}
	}
	_, err = d.readValues(ctx, cache, codec.Hash, hashes)
	return err
}

// readValues returns the specimens that are of another type.
func (d *draft) readValues(ctx context.Context, cache *entries.Cache, storage codec.Storage, specimens []*specimen) (others []*specimen, err error) {
	size := 0
	err = cache.Read(ctx, &codec.Format{Storage: storage, NoNullMarker: true}, keysOf(specimens), func(i int, e entries.Entry) bool {
		s := specimens[i]
		switch {
		case e.Form == codec.Oversize:
			s.unread = "larger than Stoker reads"
		case e.Form == codec.Unreadable:
			others = append(others, s)
			return true
		case e.Form != codec.Plain:
			return true
		case storage == codec.Hash:
			s.raw, s.hash = e.Value, true
		case isJSON(e.Raw):
			s.raw, s.value = e.Raw, gjson.Parse(e.Raw)
		default:
			s.raw, s.value = e.Raw, gjson.Result{Type: gjson.String, Str: e.Raw}
		}
		d.specimens = append(d.specimens, s)
		size += len(s.raw)
		return size < sampleBytes
	})
	return others, err
}

// readRows gives the specimens their rows, and drops those whose ids or rows Stoker would leave alone.
func (d *draft) readRows(ctx context.Context, r reader) error {
	table := r.server.Table(d.verbatim(d.placement, "*"))
	schema, err := table.Describe(ctx, r.ticket)
	if err != nil {
		return err
	}
	d.integers = schema.IntegerID || d.holdsIntegers(d.placement)
	rows, err := source.LoadAll(ctx, table, r.ticket, idsOf(d.specimens))
	if err != nil {
		return err
	}
	claimed, _ := d.placement.template(d.parts(), d.integers)
	sampled := d.specimens
	d.specimens = nil
	causes := votes[string]{}
	for i, s := range sampled {
		if _, ok := claimed.ID(s.key); ok {
			d.sampled = append(d.sampled, s.key)
		}
		if rows[i].Outcome != source.Found && rows[i].Outcome != source.Absent {
			causes[rows[i].Cause]++
			continue
		}
		for _, row := range gjson.Parse(rows[i].Value).Array() {
			s.rows = append(s.rows, row.Map())
		}
		d.specimens = append(d.specimens, s)
	}
	if len(d.specimens) == 0 && len(sampled) > 0 {
		return fmt.Errorf("no row can be read for any of the %d sampled keys: %s", len(sampled), causes.winner())
	}
	return nil
}

func keysOf(specimens []*specimen) []string {
	return each(specimens, func(s *specimen) string { return s.key })
}

func idsOf(specimens []*specimen) []string {
	return each(specimens, func(s *specimen) string { return s.id })
}

// only returns the items that pass a test.
func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// each returns what a function makes of each item.
func each[T, R any](items []T, convert func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}
