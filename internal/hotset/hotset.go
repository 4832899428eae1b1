// Package hotset is the record in Redis of which keys are hot, pinned and promoted.
package hotset

import (
	"context"
	_ "embed" // the script
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyfmt"
)

func ratesKey(l keyfmt.Label) string    { return l.Key("hot:rates") }
func pinnedKey(l keyfmt.Label) string   { return l.Key("hot:pinned") }
func promotedKey(l keyfmt.Label) string { return l.Key("hot:promoted") }

// Keys names the whole record.
func Keys(l keyfmt.Label) []string {
	return []string{l.Hot(), ratesKey(l), pinnedKey(l), promotedKey(l)}
}

// Member is one hot key.
type Member struct {
	Until  time.Time
	Pinned time.Time // until when; zero or past if it is not
	Rate   float64   // reads a second, as last estimated
}

// Snapshot is the record at one moment. It is never changed once loaded.
type Snapshot struct {
	Hot      map[string]Member // includes keys that have cooled and are not pruned yet
	Promoted []string
}

// IsHot reports whether a key is hot at a given time.
func (s Snapshot) IsHot(key string, now time.Time) bool { return s.Hot[key].Until.After(now) }

// Load reads a keyspace's record.
func Load(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label) (Snapshot, error) {
	pipe := rdb.Pipeline()
	// Promoted is read first: a key is hot before it is promoted, so none can look promoted and cold.
	promoted := pipe.SMembers(ctx, promotedKey(l))
	hot := pipe.ZRangeWithScores(ctx, l.Hot(), 0, -1)
	rates := pipe.ZRangeWithScores(ctx, ratesKey(l), 0, -1)
	pinned := pipe.ZRangeWithScores(ctx, pinnedKey(l), 0, -1)
	if _, err := pipe.Exec(ctx); err != nil {
		return Snapshot{}, fmt.Errorf("reading the hot keys of %s: %w", l, err)
	}
	s := Snapshot{Hot: map[string]Member{}, Promoted: promoted.Val()}
	rateOf, pinOf := scores(rates.Val()), scores(pinned.Val())
	for key, until := range scores(hot.Val()) {
		m := Member{Until: time.Unix(int64(until), 0), Rate: rateOf[key]}
		if pin, ok := pinOf[key]; ok {
			m.Pinned = time.Unix(int64(pin), 0)
		}
		s.Hot[key] = m
	}
	return s, nil
}

func scores(members []redis.Z) map[string]float64 {
	byKey := make(map[string]float64, len(members))
	for _, z := range members {
		byKey[fmt.Sprint(z.Member)] = z.Score
	}
	return byKey
}

// score rounds up, so that a key stays hot for at least as long as was asked.
func score(t time.Time) float64 { return math.Ceil(float64(t.UnixMilli()) / 1000) }

// Rate is how often a key is read.
type Rate struct {
	Key string
	QPS float64
}

//go:embed admit.lua
var admitSource string

var admitScript = redis.NewScript(admitSource)

// Admit prunes the keys that have cooled and makes newcomers hot, as far as limit allows. When the set
// is full, a newcomer displaces an unpinned key that is read less than half as often. It returns how
// many were admitted.
func Admit(ctx context.Context, rdb redis.Scripter, l keyfmt.Label, limit int, now, until time.Time, newcomers []Rate) (int, error) {
	args := []any{now.Unix(), score(until), limit}
	for _, r := range newcomers {
		args = append(args, r.Key, r.QPS)
	}
	return admitScript.Run(ctx, rdb, []string{l.Hot(), ratesKey(l), pinnedKey(l)}, args...).Int()
}

// Update stores new rates for keys that are hot already, and keeps some of them hot until a later time.
func Update(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label, rates []Rate, extend []string, until time.Time) error {
	pipe := rdb.Pipeline()
	var rated, extended []redis.Z
	for _, r := range rates {
		rated = append(rated, redis.Z{Member: r.Key, Score: r.QPS})
	}
	for _, key := range extend {
		extended = append(extended, redis.Z{Member: key, Score: score(until)})
	}
	if rated != nil {
		pipe.ZAddXX(ctx, ratesKey(l), rated...)
	}
	if extended != nil {
		pipe.ZAddArgs(ctx, l.Hot(), redis.ZAddArgs{XX: true, GT: true, Members: extended})
	}
	_, err := pipe.Exec(ctx)
	return err
}

// Pin keeps keys hot until a given time, however little they are read.
func Pin(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label, keys []string, until time.Time) error {
	s := Snapshot{Hot: map[string]Member{}}
	for _, key := range keys {
		s.Hot[key] = Member{Until: until, Pinned: until}
	}
	return Merge(ctx, rdb, l, s)
}

// Unpin makes keys cold. One that is still read often is found again.
func Unpin(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label, keys []string) error {
	pipe := rdb.Pipeline()
	for _, set := range []string{l.Hot(), ratesKey(l), pinnedKey(l)} {
		pipe.ZRem(ctx, set, keys)
	}
	_, err := pipe.Exec(ctx)
	return err
}

// Merge adds a snapshot to the record. It shortens nothing.
func Merge(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label, s Snapshot) error {
	pipe := rdb.Pipeline()
	for key, m := range s.Hot {
		if !m.Pinned.IsZero() {
			pipe.ZAddGT(ctx, pinnedKey(l), redis.Z{Member: key, Score: score(m.Pinned)})
		}
		pipe.ZAddGT(ctx, l.Hot(), redis.Z{Member: key, Score: score(m.Until)})
		pipe.ZAddNX(ctx, ratesKey(l), redis.Z{Member: key, Score: m.Rate})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	return Own(ctx, rdb, l, s.Promoted)
}

// Own records that the keys' envelopes are Stoker's to unwrap.
func Own(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return rdb.SAdd(ctx, promotedKey(l), keys).Err()
}

// Disown undoes Own.
func Disown(ctx context.Context, rdb redis.Cmdable, l keyfmt.Label, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return rdb.SRem(ctx, promotedKey(l), keys).Err()
}
