package daemon

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const refreshed = `stoker_keys_total{keyspace="product",outcome="refreshed"}`

func TestABadReloadLeavesTheOldConfigurationAtWork(t *testing.T) {
	r := testenv.New(t, shortLived)
	r.Products(5)
	dead := testenv.Redis(t)
	dead.Kill()
	s := startService(t, r.Path, health.Threshold)
	s.told("READY=1")
	s.await("prewarm: done")

	for _, fault := range []struct{ from, to, logged string }{
		{"ttl ", "tll ", "tll"},
		{r.Nodes[0].Addr, dead.Addr, "connection refused"},
		{"id, name", "id, nome", "Unknown column"},
	} {
		undo := edit(t, r.Path, fault.from, fault.to)
		if said := s.reloaded(); !strings.Contains(said, "was refused") {
			t.Errorf("with %q systemd was told %q", fault.to, said)
		}
		s.await("(?s)was not reloaded.*" + fault.logged)
		undo()
	}
	s.awaitAbove(refreshed, s.metric(refreshed))
	if n := strings.Count(s.log.String(), "connected to Redis"); n != 1 || s.metric(`stoker_reloads_total{result="refused"}`) != 3 {
		t.Errorf("%d generations began, or the refusals were not counted", n)
	}
	if said := s.reloaded(); strings.Contains(said, "was refused") {
		t.Errorf("after a good reload systemd was told %q", said)
	}
}

func TestAReloadSaysThatChangedSecretsNeedARestart(t *testing.T) {
	r := testenv.New(t, shortLived)
	r.Products(1)
	secrets := filepath.Join(filepath.Dir(r.Path), "stoker.env")
	testenv.Must(t, os.WriteFile(secrets, nil, 0o600))
	s := startService(t, r.Path, health.Threshold)
	s.told("READY=1")
	if said := s.reloaded(); strings.Contains(said, "restart") {
		t.Errorf("systemd was told %q", said)
	}
	testenv.Must(t, os.Chtimes(secrets, time.Time{}, time.Now().Add(time.Minute)))
	if said := s.reloaded(); !strings.Contains(said, "systemctl restart stoker") {
		t.Errorf("systemd was told %q", said)
	}
	s.await("stoker.env has changed")
}

func TestAReloadKeepsTheListenerAndTheCounters(t *testing.T) {
	r := testenv.New(t, shortLived)
	r.Products(5)
	s := startService(t, r.Path, health.Threshold)
	s.await("prewarm: done")

	edit(t, r.Path, "id, name", "id, UPPER(name) AS name")
	s.reloaded()
	testenv.Eventually(t, "the new query's row", func() bool { return r.Entry("product:1").Value == `{"id":1,"name":"P1"}` })
	// Only the first prewarm had keys to fill, and the address is still the one that was logged first.
	if filled := s.metric(`stoker_keys_total{keyspace="product",outcome="filled"}`); filled != 5 {
		t.Errorf("%v keys filled", filled)
	}

	edit(t, r.Path, "127.0.0.1:0", "")
	s.reloaded()
	if conn, err := net.Dial("tcp", s.await(`url=http://(\S+)`)); err == nil {
		t.Error("the server was turned off and still listens", conn.Close())
	}
}

func TestAnOutageFailsTheHealthCheckAndNeitherTheWatchdogNorAReload(t *testing.T) {
	r := testenv.New(t, shortLived) // with no table yet
	r.App.Set(t.Context(), "product:1", `{"expire_time":1,"value":{}}`, 0)
	s := startService(t, r.Path, 2*time.Second)
	s.told("failing: mysql", "WATCHDOG=1")
	s.awaitAnswer("/healthz", http.StatusServiceUnavailable, "failing: mysql")
	s.expect("/livez", http.StatusOK, "ok")
	r.Products(1)
	s.awaitAnswer("/healthz", http.StatusOK, "ok")

	r.Nodes[0].Kill()
	s.told("failing: redis", "WATCHDOG=1")
	s.awaitAnswer("/healthz", http.StatusServiceUnavailable, "failing: redis")
	s.expect("/livez", http.StatusOK, "ok")
	s.expect("/readyz", http.StatusOK, "ok")
	s.awaitAbove("stoker_report_errors", 0)
	if code, page := s.get("/"); code != http.StatusOK || !strings.Contains(page, "not read") {
		t.Errorf("the page is %d %s", code, page)
	}
	if said := s.reloaded(); strings.Contains(said, "was refused") {
		t.Errorf("systemd was told %q", said)
	}
	if code, page := s.get("/"); code != http.StatusOK || !strings.Contains(page, "not connected to Redis") {
		t.Errorf("the page is %d %s", code, page)
	}
}

func TestAStuckTaskStarvesTheWatchdogAndFailsLiveness(t *testing.T) {
	r := testenv.New(t, shortLived)
	r.Products(1)
	s := startService(t, r.Path, time.Second)
	s.await("prewarm: done")

	func() {
		s.logging.Lock()
		defer s.logging.Unlock()
		testenv.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{By: "me"})) // which the daemon wants to log
		if said := s.told("stuck: following the pause"); strings.Contains(said, "WATCHDOG") {
			t.Errorf("systemd was told %q", said)
		}
		s.awaitAnswer("/healthz", http.StatusServiceUnavailable, "stuck: following the pause")
		s.awaitAnswer("/livez", http.StatusServiceUnavailable, "stuck: following the pause")
	}()
	s.told("STATUS=paused", "WATCHDOG=1")
	s.awaitAnswer("/healthz", http.StatusOK, "ok")
}

func TestATakenPortStopsNoWork(t *testing.T) {
	r := testenv.New(t, shortLived)
	r.Products(1)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	edit(t, r.Path, "127.0.0.1:0", taken.Addr().String())
	s := startService(t, r.Path, health.Threshold)
	s.await("address already in use")
	s.await("prewarm: done")
	testenv.Must(t, taken.Close())
	s.awaitAnswer("/healthz", http.StatusOK, "ok")
}

func TestTheHitRateLeavesStokersLookupsOut(t *testing.T) {
	const hits, misses = `stoker_app_lookups_total{result="hit"}`, `stoker_app_lookups_total{result="miss"}`
	r := testenv.New(t, shortLived)
	r.Products(5000)
	edit(t, r.Path, "mysql {", "mysql {\nmax_connections = 1")
	testenv.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{})) // so that the first reading is a quiet one
	began, s := time.Now(), startService(t, r.Path, health.Threshold)
	var polls float64
	testenv.Eventually(t, "a reading", func() bool {
		r.App.Get(t.Context(), "none")
		polls++
		return s.metric(misses) > 0
	})
	testenv.Must(t, fleet.SetPause(t.Context(), r.Store, nil))
	s.awaitAbove(refreshed, 5000)

	pipe := r.App.Pipeline()
	for i := range 20_000 {
		pipe.Get(t.Context(), fmt.Sprint("product:", i%4000-999)) // a quarter have no row
	}
	_, _ = pipe.Exec(t.Context())
	s.awaitAbove(refreshed, s.metric(refreshed)+5000)
	s.awaitAbove(hits, 14_900)
	s.awaitAbove(misses, 4900)

	// One batch and one page of a sweep may be on their way at a reading, and bookkeeping is out by a few a second.
	slack := 1500 + 10*time.Since(began).Seconds()
	stats, err := redisconn.ReadInfo(t.Context(), r.App, "stats")
	testenv.Must(t, err)
	if gotHits, gotMisses := s.metric(hits), s.metric(misses); gotHits > 15_000+slack || gotMisses > 5000+polls+slack || stats.Int("keyspace_hits") < 45_000 {
		t.Errorf("the apps have %v hits and %v misses, of Redis's %s and %s", gotHits, gotMisses, stats["keyspace_hits"], stats["keyspace_misses"])
	}
}
