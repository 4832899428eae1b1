//go:build soak

// Package soak runs two daemons beside five apps, through random changes and faults, and holds all of Redis against
// the database. It compares by its own code, so that a fault in Stoker's cannot hide itself.
package soak

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

var (
	length = flag.Duration("soak", 0, "begin new rounds for this long; there is always one")
	seed   = flag.Uint64("seed", 0, "decides the changes and faults, though not how they interleave; 0 draws one")
)

const (
	rows        = 200 // of each table
	stormLength = 30 * time.Second
	// patience bounds every wait. Only a failure should reach it, even on a busy machine.
	patience = 4 * time.Minute
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // each test lasts as long as the soak
	testenv.Main(m)
}

var drawSeed = sync.OnceValue(func() uint64 {
	if *seed == 0 {
		*seed = uint64(rand.Uint32()) + 1
	}
	return *seed
})

func TestSoak(t *testing.T) { eachFeed(t, soak) }

func soak(w *world, db *testenv.DB) {
	w.start(db)
	watch := w.watch()
	for w.round = 1; w.round == 1 || time.Since(w.began) < *length; w.round++ {
		w.storm()
		w.await("the cache is right after the storm", w.isRight)
		// A resync repairs unlogged writes by the way. Only with none to come do they show that the audit works.
		w.await("the resyncs have ended", w.hasNoResync)
		if !w.feed.resumes() {
			w.changeOpaque()
			w.await("the cache is right after writes that only the feed shows", w.isRight)
		}
		if w.unlogged != nil {
			w.changeUnlogged()
			w.await("the cache is right after unlogged writes", w.isRight)
		}
	}
	watch.end()
	w.t.Logf("%d rounds in %s, with SEED=%d", w.round-1, time.Since(w.began).Round(time.Second), *seed)
}

// world is the servers, the daemons, and what the apps know.
type world struct {
	*testenv.Rig
	t        *testing.T
	ctx      context.Context
	feed     feed
	server   testenv.Server
	logged   writer
	unlogged *writer // whose writes the feed misses; nil if there are none such
	daemons  [2]*testenv.Process

	began  time.Time
	round  int
	faults []fault // those that are still to come before any is repeated

	mu      sync.Mutex
	counted [rows + 1]int // by id, the increments that Redis has acknowledged
}

// start returns once the cache is full and right, and the daemons are at work.
func (w *world) start(db *testenv.DB) {
	t, hcl := w.t, testenv.Unstated
	for _, a := range apps {
		w.feed.createTable(db, a.name)
		hcl += fmt.Sprintf("keyspace %q {\nkey = \"%[1]s:<id>\"\nttl = \"24h\"\nfollow { %s }\n%s\n}\n", a.name, w.feed.setting(), a.settings)
	}
	// Redis keeps all that it has acknowledged through a restart, so whatever is lost was lost by Stoker.
	w.Rig = testenv.With(t, db, redisconn.Standalone, hcl, "--appendonly", "yes", "--appendfsync", "no")
	for _, a := range apps {
		for id := 1; id <= rows; id++ {
			testenv.Must(t, a.write(w.logged, id, "first"))
			testenv.Must(t, a.cache(w, id, "first"))
		}
	}
	for i := range w.daemons {
		w.daemons[i] = w.Start("run")
	}
	w.began = time.Now()
	w.await("every entry has been audited", w.isAudited)
}

// storm runs the apps, the changes and the faults together, and returns once all have stopped and the servers are up.
func (w *world) storm() {
	ctx, stop := context.WithTimeout(w.ctx, stormLength)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	// repeat takes no notice of a step that fails, since servers come and go, unless that is all that its steps do.
	repeat := func(name string, gap time.Duration, step func(*rand.Rand) error) {
		r := w.random(name)
		running.Go(func() {
			err := step(r)
			for loop.Sleep(ctx, upTo(r, 2*gap)) == nil {
				if step(r) == nil {
					err = nil
				}
			}
			if err != nil {
				w.t.Errorf("%s never worked: %v", name, err)
			}
		})
	}
	for _, a := range apps {
		for i := range a.workers {
			repeat(fmt.Sprint(a.name, " app ", i), 100*time.Millisecond, func(r *rand.Rand) error { return a.step(w, a, r) })
		}
		repeat(a.name+" commits", 400*time.Millisecond, func(r *rand.Rand) error { return a.commit(w.logged, r) })
		if !a.opaque && w.unlogged != nil {
			repeat(a.name+" unlogged writes", 5*time.Second, func(r *rand.Rand) error { return a.commit(*w.unlogged, r) })
		}
	}
	repeat("DDL", 5*time.Second, w.alter)
	for r := w.random("faults"); loop.Sleep(ctx, time.Second+upTo(r, 4*time.Second)) == nil; {
		w.suffer(r)
	}
}

// random returns one actor's own numbers for this round, so that they do not depend on the pace of the others.
func (w *world) random(actor string) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, uint64(w.round)<<32|uint64(crc32.ChecksumIEEE([]byte(actor)))))
}

func upTo(r *rand.Rand, d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }

// await repeats a check until it passes. It ends the test once anything has failed.
func (w *world) await(what string, check func() error) {
	w.t.Helper()
	for began := time.Now(); !w.t.Failed(); time.Sleep(500 * time.Millisecond) {
		err := check()
		if err == nil {
			w.logf("%s (waited %s)", what, time.Since(began).Round(time.Second))
			return
		}
		if time.Since(began) > patience {
			w.t.Errorf("waited %s to see that %s:\n%v\nstatus: %+v", patience, what, err, w.status())
		}
	}
	w.t.Fatalf("failed in round %d, with SEED=%d", w.round, *seed)
}

// logf gives the time of day, as the daemons' logs do.
func (w *world) logf(format string, args ...any) {
	w.t.Helper()
	w.t.Log(time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
