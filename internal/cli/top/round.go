package top

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
)

const discoverEvery = 5 * time.Second

const (
	// From about so many commands a second, an open MONITOR slows the clients enough to lower the rate it sees.
	busyRate = 10_000
	// It slows them by less than these factors: the second where they fill a window before its time.
	busySlowdown      = 1.5
	saturatedSlowdown = 6
)

// refusal is a server's refusal of MONITOR.
type refusal struct {
	err   error
	until time.Time
}

// round waits for a gap, and then opens one window on every primary and replica.
func (t *Top) round(ctx context.Context) traffic {
	began, gap := time.Now(), monitor.Gap()
	t.rounds++
	if time.Since(t.discovered) > discoverEvery {
		_, _ = t.store.Discover(ctx) // the last layout stays, and its servers report their own failures
		t.discovered = time.Now()
	}
	var (
		wg       sync.WaitGroup
		mu       sync.Mutex // guards total, replicas and t.refusals
		total    traffic
		replicas = map[string][]string{}
	)
	visit := func(addr string, before counter, err error) {
		mu.Lock()
		refused := t.refusals[addr]
		mu.Unlock()
		isPaused := time.Now().Before(refused.until)
		if isPaused {
			err = refused.err
		}
		_ = loop.Sleep(ctx, gap) // the caller sees that ctx has ended
		var seen traffic
		if err == nil {
			seen, err = t.watch(ctx, addr, before)
		}
		mu.Lock()
		defer mu.Unlock()
		if errors.Is(err, monitor.ErrRefused) && !isPaused {
			t.refusals[addr] = refusal{err, time.Now().Add(monitor.RefusedPause)}
		}
		if err != nil {
			seen = traffic{servers: map[string]server{addr: {missed: 1, failure: withCure(err), isDown: !redisconn.Refused(err)}}}
		}
		total.add(seen)
	}
	for _, sh := range t.store.Shards() {
		wg.Go(func() {
			before, err := t.count(ctx, sh.Addr)
			addrs := before.info.Replicas()
			if err != nil {
				addrs = t.replicas[sh.Addr] // which may still serve reads
			}
			mu.Lock()
			replicas[sh.Addr] = addrs
			mu.Unlock()
			for _, addr := range addrs {
				wg.Go(func() {
					before, err := t.count(ctx, addr)
					visit(addr, before, err)
				})
			}
			visit(sh.Addr, before, err)
		})
	}
	wg.Wait()
	t.replicas = replicas
	total.rounds, total.elapsed = 1, time.Since(began)
	return total
}

// counter is a server's own count of its commands at one time.
type counter struct {
	info redisconn.Info
	at   time.Time
}

func (t *Top) count(ctx context.Context, addr string) (counter, error) {
	ctx, cancel := context.WithTimeout(ctx, redisconn.Timeout) // for all attempts together
	defer cancel()
	info, err := redisconn.ReadInfo(ctx, t.store.Node(addr), "stats", "replication")
	return counter{info, time.Now()}, err
}

// rateSince returns the commands a second between two counts.
func (c counter) rateSince(before counter) float64 {
	const field = "total_commands_processed"
	return float64(c.info.Int(field)-before.info.Int(field)) / c.at.Sub(before.at).Seconds()
}

// watch opens one window on one server.
func (t *Top) watch(ctx context.Context, addr string, before counter) (traffic, error) {
	now, err := t.count(ctx, addr)
	if err != nil {
		return traffic{}, err
	}
	reads := map[key]int{}
	window, err := monitor.Watch(ctx, t.store, addr, func(l monitor.Line, _ time.Duration) {
		if t.database != 0 && l.Database != t.database {
			return
		}
		for _, name := range t.commands.keysRead(l) {
			reads[newKey(l.Database, name)]++
		}
	})
	if err != nil {
		return traffic{}, err
	}
	seen := traffic{windows: 1, open: window.Open, keys: map[key]tally{}, servers: map[string]server{addr: {}}}
	weight := weigh(window, now.rateSince(before))
	for k, n := range reads {
		seen.keys[k] = tally{seen: n, first: t.rounds, last: t.rounds, rate: float64(n) * weight}
		seen.reads += n
	}
	return seen, nil
}

// weigh returns the commands a second that each one in a window stands for. counted is the server's own rate in
// the gap before it. That is the better measure where the window has slowed a busy server, or where a burst has
// filled it early. But a rate too high for MONITOR's cost to explain is of other traffic, such as an import.
func weigh(w monitor.Window, counted float64) float64 {
	commands := float64(w.Commands)
	seen := commands / w.Open.Seconds()
	switch {
	case w.Open < monitor.WindowTime && counted < seen*saturatedSlowdown:
		return max(counted/commands, 1) // what the window saw did happen, whatever the count says
	case seen >= busyRate && counted > seen && counted < seen*busySlowdown:
		return counted / commands
	}
	return 1 / w.Open.Seconds()
}

// withCure says plainly what went wrong, and adds the cure where Redis denies a command or lacks it.
func withCure(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no answer within %s", redisconn.Timeout)
	case strings.Contains(err.Error(), "NOPERM"):
		return fmt.Errorf("%w; top needs a user with %s", err, ACL)
	case errors.Is(err, monitor.ErrRefused):
		return fmt.Errorf("%w; top cannot see reads without it. If rename-command has removed MONITOR, restore it and limit it with an ACL; "+
			"if the provider has, use its own hot key report, or redis-cli --hotkeys under an LFU policy", err)
	}
	return err
}
