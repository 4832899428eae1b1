package client_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// crowdEnv turns the test binary into one process of an app, whose callers all read product 1.
const crowdEnv = "STOKER_TEST_CROWD"

const crowdProcesses, crowdCallers = 4, 250

// crowdMisses is the key that counts the callers who have missed and gone on to ask the filter.
const crowdMisses = "misses"

type crowdSpec struct {
	Redis, DSN string
	Pause      time.Duration // between a caller's reads; 0 to read once
}

// crowdMain says that it is ready, starts on a line of input, stops at the end of input, and prints its Stats.
func crowdMain(env string) int {
	var spec crowdSpec
	_ = json.Unmarshal([]byte(env), &spec)
	db, _ := sql.Open("mysql", spec.DSN)
	rdb := redis.NewClient(&redis.Options{Addr: spec.Redis, ReadTimeout: time.Minute})
	rdb.AddHook(tap(func(cmds []redis.Cmder) func() {
		if cmds[0].Name() == "smismember" {
			keys := cmds[0].Args()[4:] // after the set and its two marks
			rdb.IncrBy(context.Background(), crowdMisses, int64(len(keys)))
		}
		return nil
	}))
	c, err := client.New(rdb, options(), func(ctx context.Context, id string) (product, error) { return loadProduct(ctx, db, id) })
	if err != nil {
		return 1
	}
	fmt.Println("ready")
	in := bufio.NewReader(os.Stdin)
	_, _ = in.ReadString('\n')
	var stopped atomic.Bool
	var failures atomic.Int64
	var wg sync.WaitGroup
	for range crowdCallers {
		wg.Go(func() {
			for again := true; again; again = spec.Pause > 0 && !stopped.Load() {
				if p, err := c.Get(context.Background(), "1"); err != nil || p.Name != "p1" {
					fmt.Fprintln(os.Stderr, p, err)
					failures.Add(1)
				}
				time.Sleep(spec.Pause)
			}
		})
	}
	_, _ = io.Copy(io.Discard, in)
	stopped.Store(true)
	wg.Wait()
	c.Close()
	_ = json.NewEncoder(os.Stdout).Encode(c.Stats())
	return int(min(failures.Load(), 1))
}

// startCrowd sets 1,000 callers in four processes off at once. finish returns the sum of their Stats.
func (w *world) startCrowd(pause time.Duration) (finish func() client.Stats) {
	spec, _ := json.Marshal(crowdSpec{Redis: w.Nodes[0].Addr, DSN: w.DB.DSN, Pause: pause})
	var cmds []*exec.Cmd
	var ins []io.WriteCloser
	var outs []*bufio.Reader
	for range crowdProcesses {
		cmd := exec.CommandContext(w.t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), crowdEnv+"="+string(spec), "GORACE=atexit_sleep_ms=0")
		cmd.Stderr, cmd.SysProcAttr = os.Stderr, servers.DieWithParent()
		in, err := cmd.StdinPipe()
		testenv.Must(w.t, err)
		out, err := cmd.StdoutPipe()
		testenv.Must(w.t, err)
		testenv.Must(w.t, cmd.Start())
		cmds, ins, outs = append(cmds, cmd), append(ins, in), append(outs, bufio.NewReader(out))
	}
	for _, out := range outs {
		_, err := out.ReadString('\n')
		testenv.Must(w.t, err)
	}
	for _, in := range ins {
		fmt.Fprintln(in, "go")
	}
	return func() (sum client.Stats) {
		for i, cmd := range cmds {
			testenv.Must(w.t, ins[i].Close())
			var s client.Stats
			testenv.Must(w.t, json.NewDecoder(outs[i]).Decode(&s))
			testenv.Must(w.t, cmd.Wait())
			sum.Hits, sum.Misses, sum.Loads = sum.Hits+s.Hits, sum.Misses+s.Misses, sum.Loads+s.Loads
		}
		return sum
	}
}

func TestAThousandCallersInFourProcessesLoadAColdKeyOnce(t *testing.T) {
	w := newWorld(t)
	// The table stays locked until every caller has missed.
	conn, err := w.DB.Conn(t.Context())
	testenv.Must(t, err)
	defer conn.Close()
	_, err = conn.ExecContext(t.Context(), "LOCK TABLES product WRITE")
	testenv.Must(t, err)
	finish := w.startCrowd(0)
	testenv.Eventually(t, "every caller to miss", func() bool {
		misses, _ := w.App.Get(t.Context(), crowdMisses).Int()
		return misses == crowdProcesses*crowdCallers
	})
	_, err = conn.ExecContext(t.Context(), "UNLOCK TABLES")
	testenv.Must(t, err)
	if got, want := finish(), (client.Stats{Misses: 1000, Loads: 1}); got != want {
		t.Errorf("%+v, want %+v", got, want)
	}
}

func TestAThousandCallersOfAHotKeyNeitherLoadNorWaitAcrossTenExpiries(t *testing.T) {
	t.Parallel()
	// A refresh is due a second before the expiry, which is all the time that a slow machine gets.
	w := worldOn(t, redisconn.Standalone, "ttl = \"3s\"\njitter = 0\nhotkey {}")
	w.Start("run")
	w.Run(0, "hot", "pin", "product:1")
	w.awaitForm("product:1", codec.Envelope)
	finish := w.startCrowd(500 * time.Millisecond)
	for range 10 {
		expiry := w.Entry("product:1").Expiry
		testenv.Eventually(t, "a refresh", func() bool { return w.Entry("product:1").Expiry.After(expiry) })
	}
	if got := finish(); got.Loads != 0 || got.Misses != 0 || got.Hits < 10_000 {
		t.Errorf("%+v, want only hits", got)
	}
}
