package infer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/source"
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
	rows    []object      // by the columns' own names, with times as the server prints them

	leaves  []leaf
	longest int // of its arrays

	value  gjson.Result // what is in the envelope, or else raw: as a string if that is no JSON
	expiry gjson.Result // if it is an envelope
}

// otherTypes names what TYPE can answer besides a string and a hash.
var otherTypes = map[string]string{
	"list": "a Redis list", "set": "a Redis set", "zset": "a sorted set", "stream": "a Redis stream", "ReJSON-RL": "a RedisJSON document",
}

// readEntries makes a specimen of up to n keys that are still there, whatever their type.
func (s *session) readEntries(ctx context.Context, g *group, n int) (all []*specimen, err error) {
	if g.fields != nil {
		return g.fields, nil
	}
	keys, pipe := spaced(g.Keys, n), s.redis.Client.Pipeline()
	types := each(keys, func(key string) *redis.StatusCmd { return pipe.Type(ctx, key) })
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("asking for the keys' types: %w", err)
	}
	cache, byType := entries.New(s.redis.Client, s.redis.Now), map[string][]*specimen{}
	err = cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		id, _ := g.template.ID(keys[i])
		sp, name := &specimen{key: keys[i], id: id, ttl: ttl}, types[i].Val()
		byType[name] = append(byType[name], sp)
		if !slices.Contains([]string{"string", "hash", "none"}, name) {
			sp.unread, all = cmp.Or(otherTypes[name], "of a Redis module's type"), append(all, sp)
		}
	})
	size := 0
	readValues := func(specimens []*specimen, storage codec.Storage) error {
		keys := each(specimens, func(s *specimen) string { return s.key })
		return cache.Read(ctx, &codec.Format{Storage: storage, NoNullMarker: true}, keys, func(i int, e entries.Entry) bool {
			switch sp := specimens[i]; {
			case e.Form == codec.Oversize:
				sp.unread, all = "larger than Stoker reads", append(all, sp)
			case e.Form == codec.Plain && storage == codec.Hash:
				all = append(all, sp.withFields(e.Value))
			case e.Form == codec.Plain:
				all = append(all, sp.withValue(e.Raw))
			}
			size += len(specimens[i].raw)
			return size < sampleBytes
		})
	}
	err = cmp.Or(err, readValues(byType["string"], codec.Opaque), readValues(byType["hash"], codec.Hash))
	return all, err
}

// openHash has a group whose single key is a hash stand for that hash's fields. The hash's own TTL does not count as theirs,
// since an app that reads it whole would not notice that one is missing.
func (s *session) openHash(ctx context.Context, g *group) error {
	if !g.template.Single() || g.template.Family() || s.redis.Client.Type(ctx, g.Keys[0]).Val() != "hash" {
		return nil
	}
	ttl, header := entries.NoTTL, 0
	if s.redis.Client.Exists(ctx, "redisson__timeout__set:{"+g.Keys[0]+"}").Val() > 0 {
		ttl, header = usualTTL, 16 // an RMapCache expires its fields, and puts two numbers before each value
	}
	pairs, _, err := s.redis.Client.HScan(ctx, g.Keys[0], 0, "", sampleSize).Result()
	for pair := range slices.Chunk(head(pairs, 2*sampleSize), 2) {
		field := &specimen{id: codec.PlainField(pair[0]), ttl: ttl}
		g.template, g.fields = anyID, append(g.fields, field.withValue(pair[1][min(header, len(pair[1])):]))
	}
	return err
}

func (s *specimen) withValue(raw string) *specimen {
	s.raw, s.value = raw, gjson.Result{Type: gjson.String, Str: raw}
	if isJSON(raw) {
		s.value = gjson.Parse(raw)
	}
	s.addLeaves(leaf{value: s.value}, 0)
	return s
}

func (s *specimen) withFields(value string) *specimen {
	s.raw, s.hash = value, true
	for name, text := range codec.Fields(value) {
		s.addLeaves(leaf{member: name, value: gjson.Result{Type: gjson.String, Str: text}}, 0)
	}
	return s
}

// sample reads the entries that a draft rests on, and their rows.
func (d *draft) sample(ctx context.Context, s *session, g *group) error {
	entries, err := s.readEntries(ctx, g, sampleSize)
	if err != nil {
		return err
	}
	d.specimens, d.integers = d.placement.reread(entries), d.holdsIntegers(d.placement)
	d.deletable = len(entries) > 0 && !slices.ContainsFunc(entries, func(s *specimen) bool { return !s.isString() || s.neverExpires() || codec.IsNumber(s.raw) })
	if len(d.parts()) == 0 {
		return nil
	}
	rows, err := s.load(ctx, d.table, d.placement, idsOf(d.specimens))
	if err != nil {
		return err
	}
	claimed, _ := d.placement.template(d.parts(), d.integers)
	var kept []*specimen
	for i, sp := range d.specimens {
		if _, ok := claimed.ID(sp.key); ok {
			d.sampled = append(d.sampled, sp.key)
		}
		if rows[i].Outcome == source.Found || rows[i].Outcome == source.Absent { // Stoker would leave any other alone
			sp.rows, kept = parseRows(rows[i]), append(kept, sp)
		}
	}
	d.specimens = kept
	return nil
}

// parseRows reads what a verbatim keyspace has for an id.
func parseRows(row source.Row) []object {
	return each(gjson.Parse(row.Value).Array(), gjson.Result.Map)
}

func (s *specimen) isEmptyList() bool { return len(s.leaves) == 1 && s.leaves[0].value.IsArray() }

func withRows(specimens []*specimen) []*specimen {
	return only(specimens, func(s *specimen) bool { return len(s.rows) > 0 })
}

func idsOf(specimens []*specimen) []string {
	return each(specimens, func(s *specimen) string { return s.id })
}
