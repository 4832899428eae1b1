package redisconn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Shard is one primary and the keys on it.
type Shard struct {
	// Tag identifies the shard across failovers: it is the lowest number that hashes to one of its slots.
	Tag  string
	Addr string
}

// Key names bookkeeping that lives on the shard itself, and so needs no other shard to be up.
func (sh Shard) Key(part string) string { return keyspace.Namespace + "shard:{" + sh.Tag + "}:" + part }

const firstTag = "0"

type layout struct {
	shards []Shard
	owner  []uint16 // Cluster: one more than the index of each slot's shard
	asked  string   // the server that described this layout

	digestOnce sync.Once
	digest     string
}

// Shards returns the shards as Discover last saw them.
func (s *Store) Shards() []Shard { return s.layout.Load().shards }

// Layout returns a digest of which primary has which slots, as Discover last saw that.
func (s *Store) Layout() string {
	l := s.layout.Load()
	l.digestOnce.Do(func() { l.digest = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, l.shards, l.owner))) })
	return l.digest
}

// ShardOf returns the shard that has a key; the zero Shard if its slot is unassigned.
func (s *Store) ShardOf(key string) Shard {
	l := s.layout.Load()
	if l.owner == nil {
		return l.shards[0]
	}
	if n := l.owner[slot(key)]; n > 0 {
		return l.shards[n-1]
	}
	return Shard{}
}

// Discover asks again which primaries there are.
func (s *Store) Discover(ctx context.Context) ([]Shard, error) {
	if node, ok := s.Client.(*redis.Client); ok && s.Topology == Standalone {
		s.layout.Store(&layout{shards: []Shard{{Tag: firstTag, Addr: node.Options().Addr}}})
		return s.Shards(), nil
	}
	ask := s.askSentinel
	if s.Topology == Cluster {
		ask = s.askCluster
	}
	var failures []error
	for _, addr := range s.informants() {
		l, err := ask(ctx, addr)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", addr, err))
			continue
		}
		l.asked = addr
		old := s.layout.Swap(l)
		if cluster, ok := s.Client.(*redis.ClusterClient); ok && old != nil && !slices.Equal(old.shards, l.shards) {
			cluster.ReloadState(ctx)
		}
		s.forgetDeparted(l)
		return l.shards, nil
	}
	return nil, errors.Join(failures...)
}

// forgetDeparted closes the clients of the servers that are no longer primaries. Where each restart gives a node
// a new address, they would pile up.
func (s *Store) forgetDeparted(l *layout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, node := range s.nodes {
		isPrimary := slices.ContainsFunc(l.shards, func(sh Shard) bool { return sh.Addr == at.addr })
		if !isPrimary && at.addr != l.asked && !slices.Contains(s.opts.Addresses, at.addr) {
			_ = node.Close()
			delete(s.nodes, at)
		}
	}
	for sh := range s.down.Range {
		if !slices.Contains(l.shards, sh.(Shard)) {
			s.down.Delete(sh)
		}
	}
}

// informants lists the servers to ask for the layout, the last one that answered first.
func (s *Store) informants() []string {
	addrs := slices.Clone(s.opts.Addresses)
	l := s.layout.Load()
	if l == nil {
		return addrs
	}
	for _, sh := range l.shards {
		if s.Topology == Cluster && !slices.Contains(addrs, sh.Addr) {
			addrs = append(addrs, sh.Addr)
		}
	}
	return append([]string{l.asked}, slices.DeleteFunc(addrs, func(a string) bool { return a == l.asked })...)
}

func (s *Store) askSentinel(ctx context.Context, addr string) (*layout, error) {
	opts := s.universal(addr).Simple()
	opts.Username, opts.Password, opts.DB, opts.OnConnect = s.opts.SentinelUsername, s.opts.SentinelPassword, 0, nil
	sentinel := redis.NewSentinelClient(opts)
	defer sentinel.Close()
	primary, err := sentinel.GetMasterAddrByName(ctx, s.opts.SentinelMaster).Result()
	if errors.Is(err, redis.Nil) || err == nil && len(primary) != 2 {
		err = fmt.Errorf("it watches no primary named %q; correct redis.sentinel_master", s.opts.SentinelMaster)
	}
	if err != nil {
		return nil, err
	}
	return &layout{shards: []Shard{{Tag: firstTag, Addr: net.JoinHostPort(primary[0], primary[1])}}}, nil
}

func (s *Store) askCluster(ctx context.Context, addr string) (*layout, error) {
	ranges, err := s.Node(addr).ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err != nil {
		return nil, err
	}
	l := &layout{owner: make([]uint16, slots)}
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return cmp.Compare(a.Start, b.Start) })
	for _, r := range ranges {
		if len(r.Nodes) == 0 {
			continue
		}
		primary := r.Nodes[0].Addr
		if strings.HasPrefix(primary, ":") { // a node that has met no other does not know its own host
			host, _, _ := net.SplitHostPort(addr)
			primary = net.JoinHostPort(host, primary[1:])
		}
		i := slices.IndexFunc(l.shards, func(sh Shard) bool { return sh.Addr == primary })
		if i < 0 {
			i, l.shards = len(l.shards), append(l.shards, Shard{Addr: primary})
		}
		for n := r.Start; n <= r.End; n++ {
			l.owner[n] = uint16(i + 1)
		}
	}
	if len(l.shards) == 0 {
		return nil, errors.New("the cluster has no slots assigned")
	}
	for n, untagged := 0, len(l.shards); untagged > 0; n++ {
		tag := strconv.Itoa(n)
		if i := l.owner[slot(tag)]; i > 0 && l.shards[i-1].Tag == "" {
			l.shards[i-1].Tag = tag
			untagged--
		}
	}
	return l, nil
}

const slots = 16384

// slot is the Cluster specification's hash: CRC-16/XMODEM of the key, or of its hash tag.
func slot(key string) uint16 {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc % slots
}
