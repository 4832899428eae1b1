package redisconn_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	. "github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func products(t *testing.T) keyspace.Set {
	keys, err := keyspace.ParseTemplate("product:<id>", false)
	must(t, err)
	return keyspace.Set{{Keys: keys}}
}

// hasClient reports whether the server has a connection with some flags, as CLIENT LIST spells them.
func hasClient(t *testing.T, s *Store, flags string) bool {
	list, err := s.Client.ClientList(t.Context()).Result()
	must(t, err)
	return strings.Contains(list, " flags="+flags+" ")
}

// To Redis, a stream that nobody reads is that of a frozen process.
func TestAStreamThatIsNotReadIsDroppedBeforeAnyKeyIsEvicted(t *testing.T) {
	t.Parallel()
	for flags, open := range map[string]func(*testing.T, *Store){
		"PtB": func(t *testing.T, s *Store) {
			must(t, s.OpenUnreadFeed(t, products(t)))
		},
		"OP": func(t *testing.T, s *Store) {
			stream, err := s.DialStream(t.Context(), s.Shards()[0].Addr)
			must(t, err)
			_, err = stream.Do("MONITOR")
			must(t, err)
		},
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			ctx, s := t.Context(), connect(t, at(testenv.Redis(t, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru").Addr))
			must(t, s.Client.Eval(ctx, "for i = 1, 5000 do redis.call('SET', 'session:' .. i, i) end return 1", nil).Err())
			if open(t, s); !hasClient(t, s, flags) {
				t.Fatal("the stream is not open as a subscriber")
			}
			key := "product:" + strings.Repeat("x", 50_000)
			for written := 0; written < 100<<20 && hasClient(t, s, flags); written += len(key) {
				must(t, s.Client.Set(ctx, key, "", 0).Err())
			}
			info, err := ReadInfo(ctx, s.Client, "stats")
			must(t, err)
			if open := hasClient(t, s, flags); open || info["evicted_keys"] != "0" {
				t.Errorf("still open: %t; %s keys were evicted", open, info["evicted_keys"])
			}
		})
	}
}

func TestAFeedThatCouldFillRedisIsOpenedOnlyIfItMustBe(t *testing.T) {
	t.Parallel()
	for cure, setup := range map[string][]any{
		"+subscribe":        {"ACL", "SETUSER", "default", "-subscribe"},
		"&" + StreamChannel: {"ACL", "SETUSER", "default", "resetchannels"},
		"maxmemory":         {"CONFIG", "SET", "maxmemory", "16mb"},
	} {
		ctx, s := t.Context(), connect(t, at(testenv.Redis(t).Addr))
		must(t, s.Client.Do(ctx, setup...).Err())
		insisting := listen(t, s, Listener{Keyspaces: products(t), Insists: true})
		if err := s.Listen(ctx, s.Shards()[0], Listener{Keyspaces: products(t)}); !errors.Is(err, ErrUnsafeFeed) || !strings.Contains(err.Error(), cure) {
			t.Errorf("after %v: got %v", setup, err)
		}
		must(t, s.Client.Set(ctx, "product:1", "", 0).Err())
		insisting.await("product:1")
	}
}

func TestARefusalToSubscribeIsNotAskedForAgainAtOnce(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), connect(t, at(testenv.Redis(t).Addr))
	must(t, s.Client.ACLSetUser(ctx, "default", "-subscribe").Err())
	for range 3 {
		_, err := monitor.Watch(ctx, s, s.Shards()[0].Addr, func(monitor.Line, time.Duration) {})
		must(t, err)
	}
	if log := fmt.Sprint(s.Client.Do(ctx, "ACL", "LOG").Val()); !strings.HasPrefix(log, "[[count 1 ") {
		t.Errorf("the ACL log has %s", log)
	}
}

func TestTheWindowOfAFrozenProcessEndsThoughItCannotSubscribe(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux sends a held QUIT by itself")
	}
	ctx, s := t.Context(), connect(t, at(testenv.Redis(t).Addr))
	must(t, s.Client.ACLSetUser(ctx, "default", "-subscribe").Err())
	frozen, thaw := make(chan struct{}), make(chan struct{})
	freeze := sync.OnceFunc(func() { close(frozen); <-thaw })
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	defer close(thaw)
	wg.Go(func() {
		for ctx.Err() == nil {
			_, _ = monitor.Watch(ctx, s, s.Shards()[0].Addr, func(monitor.Line, time.Duration) { freeze() })
		}
	})
	testenv.Eventually(t, "a window to see a command", func() bool {
		s.Client.Ping(ctx)
		select {
		case <-frozen:
			return true
		default:
			return false
		}
	})
	// An app goes on writing. Once Redis has the QUIT it adds nothing to the buffer, and closes when that is sent.
	testenv.Eventually(t, "Redis to end the window", func() bool {
		must(t, s.Client.Set(ctx, "key", strings.Repeat("x", 200_000), 0).Err())
		return !hasClient(t, s, "O")
	})
}
