//go:build soak

package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// longestPass stands in for the audit's own account of its passes, in case it has stopped. One takes seconds here.
const longestPass = 3 * time.Minute

// status is what `stoker status --json` says. With no errors and no problems, it prints "all is well".
type status struct {
	Errors   []string
	Problems []problem
}

type problem struct{ Keyspace, Text string }

func (w *world) status() (s status) {
	out, err := exec.CommandContext(w.ctx, testenv.Binary(w.t), "status", "--json", "--config", w.Path).Output()
	if json.Unmarshal(out, &s) != nil {
		s.Errors = []string{fmt.Sprint("no report: ", err)}
	}
	return s
}

// isWell reports whether all would be well if the app's keyspace were the only one. Otherwise the format of the Java
// app, which is always a problem, would excuse everything.
func (s status) isWell(a *app) bool {
	concerns := func(p problem) bool { return p.Keyspace == "" || p.Keyspace == a.name }
	return len(s.Errors) == 0 && !slices.ContainsFunc(s.Problems, concerns)
}

func (w *world) hasNoResync() error {
	s := w.status()
	if len(s.Errors) > 0 || slices.ContainsFunc(s.Problems, func(p problem) bool { return strings.HasPrefix(p.Text, "a resync is") }) {
		return fmt.Errorf("%+v", s)
	}
	return nil
}

// lastPass returns when the last whole pass over an app's entries began, or zero if that is not known.
func (w *world) lastPass(a *app) time.Time {
	proof, _ := audit.LoadProof(w.ctx, w.Store, keyspace.Label(a.name))
	return proof.Since
}

func (w *world) isAudited() error {
	for _, a := range apps {
		if !a.opaque && w.lastPass(a).IsZero() {
			return fmt.Errorf("%s has had no pass", a.name)
		}
	}
	return nil
}

// watcher compares the cache with the database, and both with the status, about once a second.
type watcher struct {
	*world
	stop       func()
	wrongSince map[entry]time.Time // with no TTL or views, which change while an entry stays wrong
	samples    int
	well       map[*app]int           // in how many samples its status was
	longest    map[*app]time.Duration // that one of its entries was wrong
}

func (w *world) watch() *watcher {
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	v := &watcher{world: w, well: map[*app]int{}, longest: map[*app]time.Duration{}}
	v.stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(v.stop)
	running.Go(func() {
		for loop.Sleep(ctx, time.Second) == nil && !w.t.Failed() {
			v.sample()
		}
	})
	return v
}

// sample fails the test if all is well over an entry that has been wrong through a whole pass. It reads the passes,
// the status and the entries in that order, so however slow the machine is, the entry was wrong when the status was given.
func (v *watcher) sample() {
	passBegan := map[*app]time.Time{}
	for _, a := range apps {
		passBegan[a] = v.lastPass(a)
	}
	asked := time.Now()
	s := v.status()
	wrong, err := v.compare()
	if err != nil { // a server is down
		return
	}
	v.samples++
	for _, a := range apps {
		if s.isWell(a) {
			v.well[a]++
		}
	}
	before := v.wrongSince
	v.wrongSince = map[entry]time.Time{}
	var hidden []error
	for _, e := range wrong {
		same := entry{app: e.app, id: e.id, value: e.value, row: e.row}
		since, known := before[same]
		if !known {
			since = time.Now()
		}
		v.wrongSince[same] = since
		age := asked.Sub(since)
		v.longest[e.app] = max(v.longest[e.app], age)
		if s.isWell(e.app) && (since.Before(passBegan[e.app]) || age > longestPass) {
			hidden = append(hidden, fmt.Errorf("%s, since %s", e, since.Format(time.TimeOnly)))
		}
	}
	if len(hidden) > 0 {
		v.t.Errorf("at %s all is well over entries that have been wrong for longer than a pass:\n%v", asked.Format(time.TimeOnly), firstFew(hidden))
	}
}

// end says how much the samples could show.
func (v *watcher) end() {
	v.stop()
	for _, a := range apps {
		v.t.Logf("%s: all was well in %d of %d samples; an entry was wrong for at most %s", a.name, v.well[a], v.samples, v.longest[a].Round(time.Second))
	}
}
