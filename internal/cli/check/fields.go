package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// fields shows whether the fields of a keyspace's hash fit its pattern.
func (s *census) fields(ctx context.Context, t topic, c *cache, ks *keyspace.Keyspace) error {
	if hashes := ks.Keys.RedisKeys(); hashes.Single() { // which a short scan would seldom find
		s.keys = []string{hashes.Key("")}
	}
	var stored []string
	var err error
	if len(s.keys) > 0 {
		stored, err = c.Client.HRandField(ctx, s.keys[0], censusKeys).Result()
	}
	fitting := slices.DeleteFunc(slices.Clone(stored), func(field string) bool {
		return isBinary(field) || !ks.Covers(keyspace.FieldName(s.keys[0], codec.PlainField(field)))
	})
	switch {
	case err != nil && strings.Contains(err.Error(), "WRONGTYPE"):
		t.add(Problem, listed(s.keys[:1])+" is not a hash", "correct key, or remove field")
	case err != nil:
		return err
	case len(stored) == 0:
		t.add(Skipped, "no sampled hash fits the pattern", "check again once the app has cached a field; if it has, correct key or redis.database")
	case len(fitting) > len(stored)/2 || len(fitting) > 0 && !slices.ContainsFunc(stored, isBinary):
		t.ok("the pattern fits %d of %s of %s, such as %s", len(fitting), counted(len(stored), "sampled field"), listed(s.keys[:1]), listed(fitting[:1]))
	case slices.ContainsFunc(stored, isBinary):
		t.add(Problem, fmt.Sprintf("the fields of %s are binary, as Kryo5Codec and Java's serializer write them, so no change would find one", listed(s.keys[:1])),
			"give the app's map a string or JSON codec for its keys, or remove field to delete the whole hash")
	default:
		t.add(Problem, fmt.Sprintf("no sampled field of %s fits the pattern; one is %s", listed(s.keys[:1]), listed(stored[:1])), "correct field")
	}
	return nil
}

func isBinary(field string) bool {
	return !utf8.ValidString(field) || strings.IndexFunc(field, unicode.IsControl) == 0
}

func hasField(ks *keyspace.Keyspace) bool { return ks.Keys.HasField() }
