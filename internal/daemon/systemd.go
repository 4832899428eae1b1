package daemon

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/status"
	"github.com/cache-stoker/stoker/internal/terminal"
)

// notify tells systemd, if it is listening.
func notify(states ...string) { _, _ = daemon.SdNotify(false, strings.Join(states, "\n")) }

// reassure keeps the status text current and feeds the watchdog, except while a task is stuck. A server
// that is down starves no watchdog: a restart would not bring it back, and would lose the list of hot
// keys that an empty Redis is filled from.
func (d *Daemon) reassure(ctx context.Context) {
	interval := tick
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		interval = min(interval, limit/3)
	}
	for loop.Sleep(ctx, interval) == nil {
		if len(d.vitals.Health().Stuck) > 0 {
			notify(d.statusText())
		} else {
			notify(d.statusText(), daemon.SdNotifyWatchdog)
		}
	}
}

// statusText is the line that `systemctl status` shows.
func (d *Daemon) statusText() string {
	parts := d.problems()
	switch s := d.current.Load(); {
	case s == nil:
		parts = append(parts, "connecting to Redis")
	case s.Source.Budget().State().Paused:
		parts = append(parts, "paused until `stoker resume`")
	default:
		rates := d.activity.Rates()
		parts = append(parts, fmt.Sprintf("%s, %s refreshes/s, %s queries/s",
			status.Plural(len(s.Config.Keyspaces), "keyspace", "keyspaces"), status.Rate(rates.AllRefreshes()), status.Rate(rates.Queries)))
	}
	return "STATUS=" + terminal.Line(strings.Join(parts, "; ")) // a line end would start another assignment
}

// problems says what is wrong with this instance.
func (d *Daemon) problems() []string {
	problems := d.vitals.Health().Problems()
	if when := d.refused.Load(); when != nil {
		problems = append(problems, "the reload at "+when.Format(time.DateTime)+" was refused, and the log says why")
	}
	return problems
}
