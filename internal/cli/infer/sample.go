package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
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
func (d *draft) gather(ctx context.Context, s *servers, r reader) (err error) {
	d.table, err = describe(ctx, r, d.Table)
	if err != nil {
		return err
	}
	given, err := d.given()
	if err != nil {
		return err
	}
	keys, err := sampleKeys(ctx, s, d.keys, d.holdsIntegers(given))
	if err != nil {
		return err
	}
	d.specimens, err = readEntries(ctx, s.redis, d.keys, keys)
	if err != nil {
		return err
	}
	if err := d.locate(ctx, r, given); err != nil {
		return err
	}
	return d.readRows(ctx, r)
}

// sampleKeys returns some keys of the pattern. Where the ids should be integers, other keys under the same
// prefix must not crowd those out, and are sampled beside them in case the ids are not.
func sampleKeys(ctx context.Context, s *servers, pattern keyspace.Template, integers bool) ([]string, error) {
	ks := &keyspace.Keyspace{Keys: pattern, Lock: keyspace.PresetLock("stoker", pattern)}
	expected, _ := keyspace.ParseTemplate(pattern.String(), integers) // it claims less, so it is as valid
	var keys, others []string
	serialized := 0
	errEnough := errors.New("enough keys")
	// SCAN's order is that of the keys' hashes, so the first ones are as good as any.
	err := audit.Scan(ctx, s.redis, ks, s.config.Scan.MaxDuty, func(key string) error {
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
		return nil, fmt.Errorf("an entry under %q cannot be read or written by Stoker: %s", pattern, audit.SerializedKey)
	}
	return append(keys, others...), nil
}

// readEntries makes a specimen of each key that is still there, whatever its type. It asks for the types only
// of those that are no strings, so that strings need no more than the daemon's ACL.
func readEntries(ctx context.Context, st *redisconn.Store, pattern keyspace.Template, keys []string) ([]*specimen, error) {
	cache := entries.New(st.Client, st.Now)
	var all []*specimen
	err := cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		id, _ := pattern.ID(keys[i])
		all = append(all, &specimen{key: keys[i], id: id, ttl: ttl})
	})
	if err != nil {
		return nil, err
	}
	read, others, err := readValues(ctx, cache, codec.Opaque, all)
	if err != nil {
		return nil, err
	}

	pipe := st.Client.Pipeline()
	types := make([]*redis.StatusCmd, len(others))
	for i, s := range others {
		types[i] = pipe.Type(ctx, s.key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("asking for the type of keys that are no strings: %w", err)
	}
	var hashes []*specimen
	for i, s := range others {
		switch name := types[i].Val(); name {
		case "none", "string": // it has changed meanwhile
		case "hash":
			hashes = append(hashes, s)
		default:
			s.unread = cmp.Or(otherTypes[name], "of a Redis module's type")
			read = append(read, s)
		}
	}
	hashes, _, err = readValues(ctx, cache, codec.Hash, hashes)
	return append(read, hashes...), err
}

// readValues returns the specimens that it has read, and those that are of another type.
func readValues(ctx context.Context, cache *entries.Cache, storage codec.Storage, specimens []*specimen) (read, others []*specimen, err error) {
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
		read = append(read, s)
		size += len(s.raw)
		return size < sampleBytes
	})
	return read, others, err
}

// readRows gives the specimens their rows, and drops those whose ids or rows Stoker would leave alone.
func (d *draft) readRows(ctx context.Context, r reader) error {
	selected := []string{"*"}
	for _, c := range d.columns {
		if c.Timestamp {
			selected = append(selected, "UNIX_TIMESTAMP("+mysql.Quote(c.Name)+") AS "+secondsOf(c.Name))
		}
	}
	table := r.server.Table(d.verbatim(d.placement, strings.Join(selected, ", ")))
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
			causes[rows[i].Problem.Error()]++
			continue
		}
		s.rows = parseRows(rows[i])
		d.specimens = append(d.specimens, s)
	}
	if len(d.specimens) == 0 && len(sampled) > 0 {
		return fmt.Errorf("no row can be read for any of the %d sampled keys: %s", len(sampled), causes.winner())
	}
	return nil
}

// parseRows reads what a verbatim keyspace has for an id.
func parseRows(row source.Row) []object {
	return each(gjson.Parse(row.Value).Array(), gjson.Result.Map)
}

func withRows(specimens []*specimen) []*specimen {
	return only(specimens, func(s *specimen) bool { return len(s.rows) > 0 })
}

func keysOf(specimens []*specimen) []string {
	return each(specimens, func(s *specimen) string { return s.key })
}

func idsOf(specimens []*specimen) []string {
	return each(specimens, func(s *specimen) string { return s.id })
}
