package refresher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// deleteMembers is reconcile for keys that a change covers, and whose values are not the keyspace's to make: the
// members of a family, and the entries of a more specific pattern.
func (r *Refresher) deleteMembers(ctx context.Context, j job) error {
	j.allOrNothing = false // a delete stands, whatever becomes of the others
	counts, err := r.run(ctx, j, func(b *batch, ctx context.Context, j job) error {
		var deleted []*ruling
		decide := func(key string, e entries.Entry) {
			r := &ruling{key: key, Case: judge.Case{Why: j.Why, Entry: e, Member: true}}
			switch r.Decision = b.gate.Decide(r.Case); {
			case r.Action == judge.Delete:
				deleted = append(deleted, r)
			case b.tracked[key].Turn == outcome.First: // too early to report, since its app may be about to give it a TTL
				b.count(key, r.Outcome)
			default:
				b.leave(key, r.Decision)
			}
		}
		err := b.readMembers(ctx, j.keys(), decide)
		return cmp.Or(b.expire(ctx, deleted, 0), err)
	})
	return cmp.Or(err, r.paceDeletes(ctx, j.Why, counts))
}

// readMembers hands yield as much of each key as the gate needs: its TTL, and what it holds only if it has none.
func (b *batch) readMembers(ctx context.Context, keys []string, yield func(key string, e entries.Entry)) error {
	var untimed []string
	err := b.cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		switch ttl {
		case entries.NoTTL:
			untimed = append(untimed, keys[i])
		case entries.NoKey:
			yield(keys[i], entries.Entry{})
		default:
			yield(keys[i], entries.Entry{Entry: codec.Entry{Form: codec.Plain}, TTL: max(ttl, time.Millisecond)})
		}
	})
	return cmp.Or(err, b.cache.ReadToJudge(ctx, &codec.Format{Storage: codec.AnyType}, untimed, func(i int, e entries.Entry) bool {
		yield(untimed[i], e)
		return true
	}))
}

// ownAndOthers sets apart the keys that are entries of a more specific pattern than the keyspace's.
func ownAndOthers(ks *keyspace.Keyspace, checks []*outcome.Check) (own, others []*outcome.Check) {
	own = slices.DeleteFunc(checks, func(c *outcome.Check) bool {
		_, isEntry := ks.ID(c.Key)
		isOthers := !isEntry && ks.Covers(c.Key)
		if isOthers {
			others = append(others, c)
		}
		return isOthers
	})
	return own, others
}
