package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// Group names the daemons that have the same keyspaces, and so can do each other's work on a shard.
// Each group sweeps every shard. A keyspace that two groups have is swept by both, which the write
// protocols allow.
type Group string

// GroupOf returns the group of the daemons with these keyspaces, in any order.
func GroupOf(keyspaces keyspace.Set) Group {
	names := make([]string, len(keyspaces))
	for i, ks := range keyspaces {
		names[i] = string(ks.Label) + " " + ks.Keys.String()
	}
	slices.Sort(names)
	sum := sha256.Sum256([]byte(strings.Join(names, "\x00")))
	return Group(hex.EncodeToString(sum[:8]))
}

func (g Group) membersKey() string { return keyspace.Namespace + "group:" + string(g) }

// Members returns the group's daemons that are running, oldest first.
func (g Group) Members(ctx context.Context, s *redisconn.Store) ([]Member, error) {
	return membersAt(ctx, s, g.membersKey())
}

// FollowerLease names the lease of the one daemon that follows the changes to the group's keyspaces.
func (g Group) FollowerLease() string { return keyspace.Namespace + "lease:follower:" + string(g) }

// ShardLease names the lease of the group's sweeper and sampler of a shard.
func (g Group) ShardLease(sh redisconn.Shard) string { return sh.Key("lease:" + string(g)) }
