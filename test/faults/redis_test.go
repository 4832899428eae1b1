//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestRedisFrozen(t *testing.T) {
	t.Parallel()
	w, _ := start(t, setup{})
	testenv.Must(t, w.nodes[0].Signal(syscall.SIGSTOP))
	endure(lease.TTL + 2*time.Second)
	testenv.Must(t, w.nodes[0].Signal(syscall.SIGCONT))
	w.check()
}

func TestRedisRestart(t *testing.T) {
	each(t, map[string]bool{"empty": false, "from an old snapshot": true}, func(t *testing.T, snapshot bool) {
		w, _ := start(t, setup{})
		kept := func() {}
		if snapshot {
			kept = w.app.excuseWrites()
			w.do(w.nodes[0], "SAVE")
			endure(2 * time.Second)
		}
		w.nodes[0].Kill()
		endure(3 * time.Second)
		kept()
		testenv.Must(t, w.nodes[0].Restart())
		w.check()
		await(t, w.isWarm)
	})
}

func TestScriptFlush(t *testing.T) {
	each(t, topologies, func(t *testing.T, topology redisconn.Topology) {
		w, d := start(t, setup{topology: topology})
		for range 5 {
			w.request(jobs.Bloom)
			for range 10 {
				for _, node := range w.nodes {
					w.do(node, "SCRIPT", "FLUSH")
				}
				endure(50 * time.Millisecond)
			}
		}
		w.check()
		if d.Logged("NOSCRIPT") > 0 {
			t.Error("a missing script failed some work")
		}
	})
}

// Another app's keys fill Redis. Where they can be evicted it stays full, as such a cache does.
func TestMaxmemory(t *testing.T) {
	each(t, map[string]string{"noeviction": "noeviction", "allkeys-lru": "allkeys-lru", "volatile-lru": "volatile-lru"}, func(t *testing.T, policy string) {
		w, d := start(t, setup{redisArgs: []string{"--maxmemory", "8mb", "--maxmemory-policy", policy}})
		var keys []string
		flood := func(gap time.Duration) error {
			endure(gap)
			keys = append(keys, fmt.Sprint("other:", len(keys)))
			return w.app.rdb.Set(w.ctx, keys[len(keys)-1], strings.Repeat("x", 10_000), time.Hour).Err()
		}
		for len(keys) < 1000 {
			_ = flood(0)
		}
		w.request(jobs.Bloom)
		for began := time.Now(); time.Since(began) < lease.TTL+2*time.Second; {
			_ = flood(10 * time.Millisecond)
		}

		if policy == "noeviction" {
			await(t, func() error {
				return cmp.Or(expect(flood(0) != nil, "Redis is not full"), expect(d.Logged("OOM") > 0, "the log does not say that Redis is full"))
			})
			testenv.Must(t, w.app.rdb.Del(w.ctx, keys...).Err())
		} else if info, err := redisconn.ReadInfo(w.ctx, w.app.rdb); info.Int("evicted_keys") < 500 {
			t.Fatalf("%d keys were evicted (error %v)", info.Int("evicted_keys"), err)
		}
		w.check()
	})
}

// A daemon that starts on a full Redis can add no row to the filter, and so has to unseal it.
func TestStartOnAFullRedis(t *testing.T) {
	t.Parallel()
	w, first := start(t, setup{})
	first.Stop()
	w.app.quiet.Lock() // or its own adds would unseal the filter
	w.do(w.nodes[0], "CONFIG", "SET", "maxmemory", "1")
	key, err := w.app.insertUnannounced()
	testenv.Must(t, err)
	w.run()
	await(t, func() error {
		answers, err := w.app.filter.Test(w.ctx, key)
		return cmp.Or(err, expect(!answers[0].Lacks(), "%s has a row, and is refused", key))
	})
	w.do(w.nodes[0], "CONFIG", "SET", "maxmemory", "0")
	w.app.quiet.Unlock()
	w.check()
}

// Eviction can take any one of Stoker's own keys and leave the rest.
func TestOwnKeysEvicted(t *testing.T) {
	t.Parallel()
	w, _ := start(t, setup{})
	for _, pattern := range []string{"*:bloom", "*:added", "*:info", "*:job:*", "*lease*", "*:epoch", "*instances", "*:sweep*"} {
		await(t, func() error {
			keys := w.app.rdb.Keys(w.ctx, "stoker:"+pattern).Val()
			return cmp.Or(expect(len(keys) > 0, "no key matches %s", pattern), w.app.rdb.Del(w.ctx, keys...).Err())
		})
		endure(time.Second)
	}
	w.check()
}

// Redis carries out a write, and the connection breaks or falls silent before the daemon hears of it.
func TestRepliesLost(t *testing.T) {
	losses := map[string]func(*link){"connection cut": (*link).cut, "silence": func(*link) { endure(2 * redisconn.Timeout) }}
	each(t, losses, func(t *testing.T, lose func(*link)) {
		w, d := start(t, setup{proxied: true})
		writes := []string{`\ntake\r`, `\neval.*\nproduct:\d+\r`, `\nrelease\r`, `\nrenew\r`, `\nnx\r`, beginStep, uploadStep, publishStep, `\nlast\r`}
		lost := make([]atomic.Int64, len(writes))
		for i, pattern := range writes {
			d.redis.on(pattern, func(l *link, _ []string) {
				l.onReply(func(reply []byte) []byte {
					if n := lost[i].Add(1); n == 1 || n == 2 && i < 5 { // the second is often go-redis's repeat
						lose(l)
					}
					return reply
				})
			})
		}
		w.do(w.nodes[0], "FLUSHALL")
		await(t, func() (err error) {
			for i, pattern := range writes {
				err = cmp.Or(err, expect(lost[i].Load() > 0, "nothing matched %s", pattern))
			}
			return err
		})
		w.check()
		await(t, w.isWarm)
	})
}

// The daemon gives up on a fill's write and reads the row again. Then the app invalidates, and only
// then does the write arrive.
func TestWriteArrivesLate(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{proxied: true})
	held := d.redis.holdRequest(addStep)
	testenv.Must(t, w.app.rdb.Del(w.ctx, "product:30").Err())
	w.request(jobs.Prewarm)
	held.await()
	d.Await("prewarm", "failing")
	w.change(30)
	held.release()
	w.check()
}

func TestCommandsDenied(t *testing.T) {
	each(t, topologies, func(t *testing.T, topology redisconn.Topology) {
		w, d := start(t, setup{topology: topology})
		for _, node := range w.nodes {
			w.do(node, "ACL", "SETUSER", "stoker", "-config", "-monitor", "-client")
			w.do(node, "CLIENT", "KILL", "USER", "stoker")
		}
		w.unsampled = true
		w.check()
		d.Await("allow MONITOR")

		d.Stop()
		w.run().Await("allow MONITOR")
		await(t, w.refreshes(canaries))
	})
}

// Redis's clock jumps, as it does in a failover to a machine that is set wrong. The daemon learns the
// time from TIME alone, so the proxy changes that answer.
func TestClockOff(t *testing.T) {
	seconds := regexp.MustCompile(`\d{10}`)
	each(t, map[string]time.Duration{"a minute ahead": time.Minute, "a minute behind": -time.Minute}, func(t *testing.T, skew time.Duration) {
		w, d := start(t, setup{proxied: true})
		d.redis.on(`^\*1\r\n\$4\r\ntime\r\n$`, func(l *link, _ []string) {
			l.onReply(func(reply []byte) []byte {
				return seconds.ReplaceAllFunc(reply, func(digits []byte) []byte {
					n, _ := strconv.ParseInt(string(digits), 10, 64)
					return strconv.AppendInt(nil, n+int64(skew/time.Second), 10)
				})
			})
		})
		w.skew.Store(int64(skew))
		w.check()
	})
}

func TestJunkUnderThePrefix(t *testing.T) {
	t.Parallel()
	w, _ := start(t, setup{duty: 1})
	// One in a hundred looks like an entry that is due.
	const write = `for i = ARGV[1], ARGV[1] + 1999 do redis.call('SET', 'product:junk-' .. i, i % 100 == 0 and ARGV[2] or 'junk') end return 0`
	const junk, huge = 1_000_000, 50 << 20
	overdue := w.product.Format.Wrap("{}", time.Unix(1, 0))
	for from := 0; from < junk; from += 2000 {
		testenv.Must(t, w.app.rdb.Eval(w.ctx, write, nil, from, overdue).Err())
	}
	big := w.product.Format.Wrap(strconv.Quote(strings.Repeat("x", huge)), time.Unix(1, 0))
	testenv.Must(t, w.app.rdb.Set(w.ctx, "product:0", big, 0).Err())
	w.check()

	if n := w.app.rdb.StrLen(w.ctx, "product:0").Val(); n != int64(len(big)) {
		t.Errorf("the large value now has %d bytes", n)
	}
	testenv.Must(t, w.holds(w.product, "product:junk-100", codec.Envelope, "{}"))
	if n := w.app.rdb.DBSize(w.ctx).Val(); n < junk {
		t.Errorf("only %d keys are left", n)
	}
}
