package redisconn_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	. "github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestSlotsAreThoseThatRedisComputes(t *testing.T) {
	t.Parallel()
	node := redis.NewClient(&redis.Options{Addr: testenv.Redis(t, "--cluster-enabled", "yes").Addr})
	defer node.Close()
	keys := []string{"", "123456789", "{}a", "a{}{b}", "a{{b}}", "}a{b", "a{b}{c}", "商品:1"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		key := make([]byte, random.IntN(12))
		for i := range key {
			key[i] = []byte{'{', '}', byte(random.Uint32()), byte(random.Uint32())}[random.IntN(4)]
		}
		keys = append(keys, string(key))
	}
	pipe, answers := node.Pipeline(), map[string]*redis.IntCmd{}
	for _, key := range keys {
		answers[key] = pipe.ClusterKeySlot(t.Context(), key)
	}
	_, err := pipe.Exec(t.Context())
	must(t, err)
	for key, want := range answers {
		if got := Slot(key); int64(got) != want.Val() {
			t.Errorf("slot(%q) = %d, want %d", key, got, want.Val())
		}
	}
}

func TestAClusterIsFoundFromOneSeedAndKnownWithoutIt(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartCluster(3, 0, "--cluster-require-full-coverage", "no")
	must(t, err)
	t.Cleanup(cluster.Stop)
	s := connect(t, at(cluster.Nodes[0].Addr))
	shards := s.Shards()
	if s.Topology != Cluster || len(shards) != 3 {
		t.Fatalf("found %s with %v", s.Topology, shards)
	}
	for i, sh := range shards {
		// A node's own client follows no redirection.
		if err := s.Node(sh.Addr).Set(t.Context(), sh.Key("k"), 1, 0).Err(); err != nil || sh.Addr != cluster.Nodes[i].Addr || s.ShardOf(sh.Key("k")) != sh {
			t.Errorf("%v does not hold its own key (error %v)", sh, err)
		}
	}

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Probe(gone, shards[0]); err == nil || s.Down(shards[0].Key("k")) {
		t.Errorf("a probe that was given up (error %v) took the shard for down", err)
	}

	cluster.Nodes[0].Kill()
	if _, err := s.Probe(t.Context(), shards[0]); err == nil || !s.Down(shards[0].Key("k")) || s.Down(shards[1].Key("k")) {
		t.Errorf("the dead shard alone should be down (error %v)", err)
	}
	if err := s.Client.Exists(t.Context(), shards[0].Key("k")).Err(); err == nil || !strings.Contains(err.Error(), "failed its last probe") {
		t.Errorf("a command for the dead shard was not turned away: %v", err)
	}
	if again, err := s.Discover(t.Context()); err != nil || len(again) != 3 {
		t.Errorf("without the seed, found %v (error %v)", again, err)
	}
	connect(t, at(cluster.Nodes[0].Addr, cluster.Nodes[1].Addr))

	must(t, cluster.Nodes[0].Restart())
	testenv.Eventually(t, "the shard to be up", func() bool {
		_, _ = s.Probe(t.Context(), shards[0])
		return !s.Down(shards[0].Key("k"))
	})
}

func TestTheClientOfANodeThatHasDepartedIsClosed(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartCluster(3, 1)
	must(t, err)
	t.Cleanup(cluster.Stop)
	s := connect(t, at(cluster.Nodes[0].Addr))
	stays, goes := s.Shards()[1].Addr, s.Shards()[2].Addr
	staying, departing := s.Node(stays), s.Node(goes)
	var replica string
	testenv.Eventually(t, "a replica to attach", func() bool {
		info, _ := ReadInfo(t.Context(), departing, "replication")
		replica = "127.0.0.1:" + info.Part("slave0", "port")
		return info.Part("slave0", "state") == "online"
	})
	must(t, s.Node(replica).Do(t.Context(), "cluster", "failover", "takeover").Err())
	testenv.Eventually(t, "the new primary", func() bool {
		shards, err := s.Discover(t.Context())
		return err == nil && shards[2].Addr == replica
	})
	if err := departing.Ping(t.Context()).Err(); !errors.Is(err, redis.ErrClosed) {
		t.Errorf("the old primary's client is open (error %v)", err)
	}
	must(t, staying.Ping(t.Context()).Err())
}
