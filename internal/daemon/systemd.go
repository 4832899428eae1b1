package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/loop"
)

// notify tells systemd, if it is listening.
func notify(states ...string) { _, _ = daemon.SdNotify(false, strings.Join(states, "\n")) }

// feedWatchdog keeps the status text current and feeds the watchdog, except while a task is stuck. A server
// that is down starves no watchdog: a restart would not bring it back, and would lose the list of hot
// keys that an empty Redis is filled from.
func (d *Daemon) feedWatchdog(ctx context.Context) {
	interval := loop.Tick
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		interval = min(interval, limit/3)
	}
	for loop.Sleep(ctx, interval) == nil {
		if len(d.health.Status().Fatal()) > 0 {
			notify(d.statusText())
		} else {
			notify(d.statusText(), daemon.SdNotifyWatchdog)
		}
	}
}

// statusText is the line that `systemctl status` shows.
func (d *Daemon) statusText() string {
	var denials []string // shown at once, where an outage takes a while to count as a problem
	for block, err := range d.denials.Range {
		denials = append(denials, fmt.Sprintf("not yet logged in to %s: %s", block, err))
	}
	slices.Sort(denials)
	parts := append(d.problems(), denials...)
	switch g := d.current.Load(); {
	case g == nil:
		parts = append(parts, "connecting to Redis")
	case g.Paused():
		parts = append(parts, "paused until `stoker resume`")
	default:
		rates := d.activity.Rates()
		parts = append(parts, fmt.Sprintf("%s, %s refreshes/s, %s queries/s",
			display.Plural(len(g.Config.All), "keyspace", "keyspaces"), display.Rate(rates.AllRefreshes()), display.Rate(rates.Queries)))
	}
	return "STATUS=" + display.Line(strings.Join(parts, "; ")) // a line end would start another assignment
}

// problems says what is wrong with this instance.
func (d *Daemon) problems() []string {
	problems := d.health.Status().Problems()
	if d.secrets.changed.Load() {
		problems = append(problems, d.secrets.problem())
	}
	if when := d.refused.Load(); when != nil { // packaging/postinstall.sh goes by these words
		problems = append(problems, "the reload at "+when.Format(time.DateTime)+" was refused, and the log says why")
	}
	return problems
}
