package inspect

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/problem"
)

var now = time.Unix(1893456000, 0)

// outlook concludes from a plain entry with ten minutes left and a daemon that tends it, after a change to those.
func outlook(change func(*facts)) string {
	daemon := status.Instance{Heartbeat: status.Heartbeat{Keyspaces: map[keyspace.Label]string{"product": "product:<id>"}}}
	f := &facts{
		ks: &keyspace.Keyspace{Label: "product", Timing: keyspace.Timing{TTL: time.Hour}}, now: now,
		fleet: &status.Report{Time: now, Instances: []status.Instance{daemon}, Keyspaces: []status.Keyspace{{Name: "product", Key: "product:<id>"}}},
	}
	f.Inspection = engine.Inspection{Key: "product:1", Form: "plain", TTL: 600, Expiry: now.Add(10 * time.Minute), LockTTL: -2}
	change(f)
	f.keyspace, f.daemons = f.fleet.Tending("product")
	report, words := f.conclude(), []string{}
	for _, r := range report.Refreshes {
		word := string(r.By)
		if !r.At.IsZero() {
			word += "+" + r.At.Sub(now).String()
		}
		if r.Blocked {
			word = "no " + word
		}
		words = append(words, word)
	}
	for _, o := range report.Obstacles {
		words = append(words, "<"+string(o.Kind)+">")
	}
	return fmt.Sprint(words)
}

func TestWhatRefreshesAKeyAndWhatIsInTheWay(t *testing.T) {
	envelope := func(f *facts) { f.Form, f.TTL = "envelope", -1 }
	overdue := func(f *facts) { envelope(f); f.Expiry = now.Add(-time.Minute) }
	missing := func(f *facts) { f.Form, f.TTL, f.Expiry = "missing", -2, time.Time{} }
	hotFor := func(f *facts, d time.Duration) {
		f.ks.Hotkey, f.Hot = &keyspace.Hotkey{}, &engine.HotKey{Until: now.Add(d)}
	}
	pinned := func(f *facts) { f.Hot = &engine.HotKey{Until: now.Add(time.Hour), PinnedUntil: now.Add(time.Hour)} }
	prewarmIn := func(f *facts, d time.Duration) {
		f.ks.Prewarm, f.fleet.Keyspaces[0].Jobs = &keyspace.Prewarm{}, []status.Job{{Kind: jobs.Prewarm, Next: now.Add(d)}}
	}
	warns := func(f *facts, worker string, args ...any) {
		log := health.NewLog(hclog.New(&hclog.LoggerOptions{Output: io.Discard}))
		health.Warn(log.Named(worker).With("keyspace", "product"), time.Minute, "something is amiss", args...)
		f.fleet.Instances[0].Warnings = log.Problems()
	}
	for i, c := range []struct {
		want   string
		change func(*facts)
	}{
		{"[app+10m0s]", func(*facts) {}},
		{"[nothing]", func(f *facts) { f.TTL = -1 }},
		{"[nothing]", func(f *facts) { f.TTL = -1; pinned(f) }},
		{"[timer+9m55s]", envelope},
		{"[sweep+0s]", overdue},
		{"[pin+9m55s]", pinned},
		{"[promotion+9m55s]", func(f *facts) { hotFor(f, time.Hour) }},
		{"[promotion+9m55s app+10m0s]", func(f *facts) { hotFor(f, time.Minute) }},
		{"[promotion+9m55s app+10m0s]", func(f *facts) { envelope(f); hotFor(f, time.Minute); f.Hot.Promoted = true }},
		{"[restore+10m0s]", func(f *facts) { f.ks.Restore = true }},
		{"[app+10m0s]", func(f *facts) { prewarmIn(f, time.Minute) }},
		{"[app prewarm+1m0s]", func(f *facts) { missing(f); prewarmIn(f, time.Minute) }},
		{"[app+10m0s <no_daemon>]", func(f *facts) { f.fleet.Instances = nil }},
		{"[no timer+9m55s <no_daemon>]", func(f *facts) { envelope(f); f.fleet.Instances[0].Keyspaces["product"] = "item:<id>" }},
		{"[no timer+9m55s <paused>]", func(f *facts) { envelope(f); f.fleet.Paused = &fleet.Pause{} }},
		{"[no timer+9m55s <source_failing>]", func(f *facts) { envelope(f); f.sourceErr = errors.New("down") }},
		{"[no timer+9m55s follow <held>]", func(f *facts) {
			envelope(f)
			f.ks.Follow, f.Format = &keyspace.Follow{Delete: true}, &judge.Format{State: judge.Contradicted, Evidence: problem.New("pickles")}
		}},
		{"[no timer+9m55s follow <stuck_lock>]", func(f *facts) { envelope(f); f.ks.Follow, f.LockTTL = &keyspace.Follow{}, -1 }},
		{"[pin+0s <stuck_lock>]", func(f *facts) { missing(f); pinned(f); f.LockTTL = -1 }},
		{"[app+10m0s no follow <follower>]", func(f *facts) {
			f.ks.Follow, f.fleet.Keyspaces[0].Follow = &keyspace.Follow{}, &status.Follow{State: status.FollowBehind}
		}},
		{"[no sweep+0s <idle>]", func(f *facts) { overdue(f); f.ks.StopAfterIdle, f.IdleSeconds = time.Minute, new(60.0) }},
		{"[sweep+0s]", func(f *facts) { overdue(f); f.ks.StopAfterIdle, f.IdleSeconds = time.Minute, new(59.0) }},
		{"[app+10m0s <daemon>]", func(f *facts) { warns(f, engine.RefreshLog, "key", hclog.Quote("product:1"), "error", "full") }},
		{"[app+10m0s]", func(f *facts) { warns(f, engine.RefreshLog, "key", hclog.Quote("product:11")) }},
		{"[app+10m0s <daemon>]", func(f *facts) { warns(f, engine.RefreshLog, "error", "down") }},
		{"[app+10m0s]", func(f *facts) { warns(f, "prewarm", "error", "down") }},
	} {
		if got := outlook(c.change); got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}
