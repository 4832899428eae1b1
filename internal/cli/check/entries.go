package check

import (
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	// A census is taken from scanPages pages of scanPage keys, shared among the primaries.
	scanPage  = 250
	scanPages = 80
	// censusKeys and censusBytes bound what is read of each keyspace.
	censusKeys  = 100
	censusBytes = 8 << 20
)

// census is an estimate of a keyspace's entries, from those that a short scan finds.
type census struct {
	keys   []string
	cached float64 // an estimate of how many entries Redis has

	read, envelopes int
}

// countEntries estimates how many entries each keyspace has, and how many of those come due.
func (r *Report) countEntries(ctx context.Context, c *cache, keyspaces keyspace.Set) map[*keyspace.Keyspace]*census {
	censuses, err := scan(ctx, c, keyspaces)
	if err != nil {
		r.on("entries").redisFailed(err)
		return nil
	}
	for _, ks := range keyspaces {
		t, s := r.on("entries").of(ks), censuses[ks]
		var err error
		switch {
		case ks.Keys.HasField():
			err = s.fields(ctx, t, c, ks)
		case ks.Keys.Family():
			err = s.family(ctx, t, c, ks)
		case ks.Format.Storage == codec.AnyType:
			s.judgePattern(t)
		default:
			err = s.countEnvelopes(ctx, c, ks)
		}
		if err != nil {
			t.redisFailed(err)
		}
	}
	return censuses
}

func (s *census) countEnvelopes(ctx context.Context, c *cache, ks *keyspace.Keyspace) error {
	size := 0
	return entries.New(c.Client, c.Now).Read(ctx, &ks.Format, s.keys, func(_ int, e entries.Entry) bool {
		s.read, size = s.read+1, size+len(e.Raw)
		if e.Form == codec.Envelope {
			s.envelopes++
		}
		return size < censusBytes
	})
}

func tableOf(tables []*table, ks *keyspace.Keyspace) *table {
	if i := slices.IndexFunc(tables, func(tb *table) bool { return tb.ks == ks }); i >= 0 {
		return tables[i]
	}
	return nil
}

func scan(ctx context.Context, c *cache, keyspaces keyspace.Set) (map[*keyspace.Keyspace]*census, error) {
	censuses := map[*keyspace.Keyspace]*census{}
	var withFields keyspace.Set
	for _, ks := range keyspaces {
		censuses[ks] = &census{}
		if hasField(ks) {
			withFields = append(withFields, ks)
		}
	}
	for _, p := range c.primaries {
		node, seen, owned := c.Node(p.addr), 0, map[*census]int{}
		total, err := node.DBSize(ctx).Result()
		if err != nil {
			return nil, err
		}
		var cursor uint64
		for page := 0; page == 0 || cursor != 0 && page < scanPages/len(c.primaries); page++ {
			start := time.Now()
			var keys []string
			keys, cursor, err = node.Scan(ctx, cursor, "", scanPage).Result()
			if err != nil {
				return nil, err
			}
			seen += len(keys)
			for _, key := range keys {
				if ks, _ := keyspaces.Owner(key); ks != nil {
					owned[censuses[ks]]++
					censuses[ks].want(key)
				}
				for _, ks := range withFields {
					if _, holdsFields := ks.Keys.RedisKeys().ID(key); holdsFields {
						censuses[ks].want(key)
					}
				}
			}
			time.Sleep(min(time.Since(start), 10*time.Millisecond)) // the apps' turn
		}
		for s, n := range owned {
			s.cached += float64(n) / float64(seen) * float64(total)
		}
	}
	return censuses, nil
}

func (s *census) want(key string) {
	if len(s.keys) < censusKeys && !slices.Contains(s.keys, key) {
		s.keys = append(s.keys, key)
	}
}

// judgePattern is for keys that only the app writes, and so may be of any type and format.
func (s *census) judgePattern(t topic) {
	if len(s.keys) == 0 {
		t.add(Skipped, "no sampled key fits the pattern", "check again once the app has cached some; if it has, correct key or redis.database")
		return
	}
	t.ok("the pattern fits %s, such as %s", counted(len(s.keys), "sampled key"), listed(s.keys[:1]))
}
