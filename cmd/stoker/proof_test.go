package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestStatusShowsTheProofAndWhatNoChangeExplains(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, products(`ttl = "1h"`, "follow {}")+cards)
	stoker(t, r.Path, exitDone, "refresh", "product:1", "product:2", "product:3")
	contains(t, stoker(t, r.Path, exitDone, "status"), "0 checked and 0 wrong in the last hour", "no pass has ended yet")

	daemon := r.Start("run")
	contains(t, awaitWell(t, r, daemon, "vouched for since"), " checked and 0 wrong in the last hour", "; a pass takes up to ")
	testenv.Must(t, r.App.Set(t.Context(), "product:2", `{"id":2,"name":"secret"}`, time.Hour).Err())
	awaitServed(t, daemon, "/", "1 wrong in the last hour, 1 that no change explains, such as product:2")
	awaitServed(t, daemon, "/metrics", `stoker_audit_wrong_entries{keyspace="product"} 1`, `stoker_audit_unexplained_entries{keyspace="product"} 1`)

	var report status.Report
	testenv.Must(t, json.Unmarshal([]byte(stoker(t, r.Path, exitDone, "status", "--json")), &report))
	for _, ks := range report.Keyspaces {
		p := ks.Proof
		if ks.Name == "card" && !p.RowsOnly || ks.Name == "product" && (p.LastHour.Checked < 4 || p.LastHour.Unexplained != 1 || p.Since.IsZero()) {
			t.Errorf("%s has %+v", ks.Name, p)
		}
	}
}

func TestAKeyspaceIsNotUpToDateWhileTheTTLsThatAResyncCutRunOut(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, cards)
	r.App.Set(t.Context(), "card:1", "old", time.Hour)
	daemon := r.Start("run")
	awaitWell(t, r, daemon)
	r.DB.Do("ALTER TABLE product ADD COLUMN price INT")
	awaitServed(t, daemon, "/", "1 shortened", "expiring: ", "card: 1 entry may be stale")
	contains(t, stoker(t, r.Path, exitDone, "status", "--json"), `"state": "expiring"`, `"expiring_until": "`)
}
