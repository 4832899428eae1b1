// Package fleet is what instances and commands tell each other through Redis: who is running, whether
// database work is paused, how old each shard's data is, and what the last sweeps saw.
package fleet

import (
	"context"
	_ "embed" // the script
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	membersKey = keyspace.Namespace + "instances"

	// memberTTL is shorter than a lease, so a crashed instance's shards are assigned to another by the time they fall free.
	memberTTL = 5 * time.Second
)

// Member is one running daemon.
type Member struct {
	Owner string    `json:"owner"` // as in its leases
	Since time.Time `json:"since"`
}

func (m Member) encode() string { return stamp(m.Owner, m.Since) }

// stamp writes who began something and when, as members and the pause are stored.
func stamp(who string, since time.Time) string { return fmt.Sprintf("%d %s", since.UnixMilli(), who) }

func parseStamp(text string) (who string, since time.Time) {
	digits, who, _ := strings.Cut(text, " ")
	ms, _ := strconv.ParseInt(digits, 10, 64)
	return who, time.UnixMilli(ms)
}

// Join says that a member is alive, and takes its share of the groups' work, for the next few seconds.
func Join(ctx context.Context, s *redisconn.Store, m Member, groups ...Group) error {
	keys := []string{membersKey}
	for _, g := range groups {
		keys = append(keys, g.membersKey())
	}
	now := s.Now()
	_, err := s.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, key := range keys {
			pipe.ZRemRangeByScore(ctx, key, "-inf", strconv.FormatInt(now.UnixMilli(), 10))
			redisconn.Bookkeep(ctx, pipe, "ZADD", key, now.Add(memberTTL).UnixMilli(), m.encode())
			pipe.PExpire(ctx, key, memberTTL)
			pipe.Touch(ctx, key)
		}
		return nil
	})
	return err
}

// Leave says that a member is stopping.
func Leave(ctx context.Context, s *redisconn.Store, g Group, m Member) error {
	pipe := s.Client.Pipeline()
	pipe.ZRem(ctx, membersKey, m.encode())
	pipe.ZRem(ctx, g.membersKey(), m.encode())
	_, err := pipe.Exec(ctx)
	return err
}

// Members returns the daemons that are running, of every group, oldest first.
func Members(ctx context.Context, s *redisconn.Store) ([]Member, error) {
	return membersAt(ctx, s, membersKey)
}

func membersAt(ctx context.Context, s *redisconn.Store, key string) ([]Member, error) {
	alive := &redis.ZRangeBy{Min: strconv.FormatInt(s.Now().UnixMilli(), 10), Max: "+inf"}
	encoded, err := s.Client.ZRangeByScore(ctx, key, alive).Result()
	slices.Sort(encoded)
	members := make([]Member, len(encoded))
	for i, e := range encoded {
		members[i].Owner, members[i].Since = parseStamp(e)
	}
	return members, err
}

// HitRateLease names the lease of the one daemon, of any group, that counts the apps' lookups on a shard.
func HitRateLease(sh redisconn.Shard) string { return sh.Key("hitrate") }

// LeaderLease names the lease of the instance that starts a keyspace's jobs and tends its filter. Redis
// and --json call that instance the steward.
func LeaderLease(l keyspace.Label) string { return l.Key("lease:steward") }

// PauseKey exists while the daemons' database work is paused.
const PauseKey = keyspace.Namespace + "paused"

// Pause is who paused the fleet, and when.
type Pause struct {
	By    string    `json:"by"`
	Since time.Time `json:"since"`
}

//go:embed pause.lua
var pauseSource string

var pauseScript = redisconn.BookkeepingScript(pauseSource)

// SetPause pauses the fleet, unless it is paused already; nil resumes it.
func SetPause(ctx context.Context, s *redisconn.Store, p *Pause) error {
	if p == nil {
		return s.Client.Del(ctx, PauseKey).Err()
	}
	return pauseScript.Run(ctx, s.Client, []string{PauseKey}, stamp(p.By, p.Since)).Err()
}

// Paused returns the pause that is in force, or nil.
func Paused(ctx context.Context, s *redisconn.Store) (*Pause, error) {
	pipe := s.Client.Pipeline()
	pipe.Touch(ctx, PauseKey)
	value := pipe.GetRange(ctx, PauseKey, 0, 1023)
	if _, err := pipe.Exec(ctx); err != nil || value.Val() == "" {
		return nil, err
	}
	by, since := parseStamp(value.Val())
	return &Pause{By: by, Since: since}, nil
}
