package redisconn_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	. "github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, opts Options) *Store {
	t.Helper()
	s, err := Connect(t.Context(), opts)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func at(addrs ...string) Options { return Options{Addresses: addrs} }

func refused(t *testing.T, opts Options, want string) {
	t.Helper()
	s, err := Connect(t.Context(), opts)
	if err == nil {
		s.Close()
		t.Fatalf("connected, want an error with %q", want)
	}
	if !strings.Contains(err.Error(), want) || opts.Password != "" && strings.Contains(err.Error(), opts.Password) {
		t.Errorf("got %q, want %q and no password", err, want)
	}
}

func TestTheChosenDatabaseOfTheFirstSeedThatAnswersIsUsed(t *testing.T) {
	t.Parallel()
	dead, live := testenv.Redis(t), testenv.Redis(t)
	dead.Kill()
	refused(t, at(dead.Addr), dead.Addr)
	s := connect(t, Options{Addresses: []string{dead.Addr, live.Addr}, Database: 3})
	must(t, s.Client.Set(t.Context(), "k", 1, 0).Err())
	info, err := s.Probe(t.Context(), s.ShardOf("k"))
	if err != nil || s.Topology != Standalone || info.Part("db3", "keys") != "1" {
		t.Errorf("%s with %q in db3 (error %v)", s.Topology, info["db3"], err)
	}
}

func TestTheClockComesBackToRedissAtAProbe(t *testing.T) {
	t.Parallel()
	s := connect(t, at(testenv.Redis(t).Addr))
	for _, drift := range []time.Duration{time.Hour, -time.Hour} {
		s.SetSkew(drift)
		start := time.Now()
		_, err := s.Probe(t.Context(), s.Shards()[0])
		if took := time.Since(start); err != nil || s.Skew().Abs() > took+time.Millisecond {
			t.Errorf("the skew is %v after a probe of %v (error %v)", s.Skew(), took, err)
		}
	}
}

func TestAFrozenRedisEndsACallByItsDeadline(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	s := connect(t, at(server.Addr))
	must(t, server.Signal(syscall.SIGSTOP))
	testenv.Eventually(t, "a call to fail before the client's own timeout", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		start, err := time.Now(), s.Client.Ping(ctx).Err()
		return err != nil && !Refused(err) && time.Since(start) < Timeout
	})
}

func TestRoomEndsNearMaxmemory(t *testing.T) {
	t.Parallel()
	s := connect(t, at(testenv.Redis(t, "--maxmemory", "20mb").Addr))
	must(t, s.CheckRoom(t.Context()))
	must(t, s.Client.SetRange(t.Context(), "large", 18<<20, "x").Err())
	if err := s.CheckRoom(t.Context()); !errors.Is(err, ErrNearFull) {
		t.Errorf("got %v", err)
	}
}

func TestASentinelsPrimaryIsFollowedThroughAFailover(t *testing.T) {
	t.Parallel()
	group, err := servers.StartSentinel()
	must(t, err)
	t.Cleanup(group.Stop)
	refused(t, at(group.Addr), "set redis.sentinel_master")
	refused(t, at(group.Nodes[1].Addr), "is a replica")
	refused(t, Options{Addresses: []string{group.Addr}, SentinelMaster: "another"}, "correct redis.sentinel_master")

	s := connect(t, Options{Addresses: []string{group.Addr}, SentinelMaster: group.Master})
	before := s.Shards()[0]
	info, err := s.Probe(t.Context(), before)
	if replicas := info.Replicas(); err != nil || len(replicas) != 1 || replicas[0] != group.Nodes[1].Addr {
		t.Errorf("the replicas are %v (error %v)", replicas, err)
	}
	if _, err := s.Probe(t.Context(), Shard{Tag: before.Tag, Addr: group.Nodes[1].Addr}); err == nil {
		t.Error("a replica passed for a primary")
	}
	departed := s.Node(before.Addr)
	group.Nodes[0].Kill()
	testenv.Eventually(t, "the new primary", func() bool {
		shards, err := s.Discover(t.Context())
		return err == nil && shards[0] == Shard{Tag: before.Tag, Addr: group.Nodes[1].Addr} && s.Client.Set(t.Context(), "k", 1, 0).Err() == nil
	})
	if err := departed.Ping(t.Context()).Err(); !errors.Is(err, redis.ErrClosed) {
		t.Errorf("the old primary's client is still open: %v", err)
	}
}

func TestAUserWithoutINFOIsToldTheCure(t *testing.T) {
	t.Parallel()
	opts := at(testenv.Redis(t, "--user", "stoker", "on", "nopass", "~*", "+@all", "-@dangerous").Addr)
	opts.Username = "stoker"
	refused(t, opts, "+info")
}

func TestAfterSeesEveryExchangeEvenIfItFails(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	opts := at(server.Addr)
	var failed []string
	opts.After = func(_ context.Context, cmds []redis.Cmder) {
		if last := cmds[len(cmds)-1]; last.Err() != nil && last.Name() == "pttl" {
			failed = append(failed, fmt.Sprint(len(cmds)))
		}
	}
	s := connect(t, opts)
	server.Kill()
	s.Client.PTTL(t.Context(), "a")
	_, _ = s.Client.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
		pipe.PTTL(t.Context(), "a")
		pipe.PTTL(t.Context(), "b")
		return nil
	})
	if got := strings.Join(failed, " "); got != "1 2" {
		t.Errorf("saw failed exchanges of %q commands", got)
	}
}
