package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// changesTo counts the writes that a standalone Redis has taken.
func changesTo(t *testing.T, r *testenv.Rig) int64 {
	info, err := redisconn.ReadInfo(t.Context(), r.App)
	testenv.Must(t, err)
	return info.Int("rdb_changes_since_last_save")
}

func TestAuditNamesMembersAndWritesOnlyToRepair(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	r.Products(2)
	r.App.MSet(t.Context(), "product:1", `{"id":1,"name":"p1"}`, "product:2", `{"id":2,"name":"secret","\u001b[2J":1}`, "product:3", `{"id":3}`)
	before := changesTo(t, r)
	text := stoker(t, r.Path, exitFailed, "audit")
	contains(t, text, "product: 1 matching, 1 stale, 1 orphaned", `\x1b[2J in 1, name in 1`, "orphaned  product:3")
	asJSON := stoker(t, r.Path, exitFailed, "audit", "--all", "--json", "--repair", "--dry-run")
	contains(t, asJSON, `"stale": 1`, `"key": "product:2"`)
	if out := text + asJSON; strings.Contains(out, "secret") || strings.Contains(out, "p2") || strings.Contains(out, "\x1b") {
		t.Errorf("a value or an escape was printed:\n%s", out)
	}
	if changesTo(t, r) != before {
		t.Error("an audit wrote to Redis")
	}
	contains(t, stoker(t, r.Path, exitFailed, "audit", "--repair"), "1 repaired") // the other would lose a member
	contains(t, stoker(t, r.Path, exitDone, "audit", "--repair", "--force"), "1 repaired")
	contains(t, stoker(t, r.Path, exitDone, "audit", "product"), "product: 3 matching\n")
}

func TestAuditFindsRealKeysThatTheFilterRejects(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "bloom { false_positive_rate = 0.000001 }"))
	r.Products(5)
	stoker(t, r.Path, exitDone, "bloom", "rebuild")
	r.DB.Do("INSERT INTO product VALUES (6, 'unannounced')")
	contains(t, stoker(t, r.Path, exitFailed, "audit", "--repair"), "rejects 1 of 6 real keys", "rejected  product:6")
	j, _ := jobs.New(r.Store, r.Keyspace, jobs.Bloom)
	record, err := j.Load(t.Context())
	testenv.Must(t, err)
	contains(t, j.Due(record), "an audit found")
}

func TestDaemonAuditsRepairsAndRecords(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "audit {\ncron = \"@yearly\"\nrepair = true\n}"))
	r.Products(2)
	r.App.MSet(t.Context(), "product:1", `{"id":1,"name":"p1"}`, "product:2", `{"id":2,"name":"secret"}`)
	daemon := r.Start("run")
	daemon.Await("audit", "done", "1 matching, 1 stale, 1 repaired")
	awaitValue(t, r, "product:2", codec.Plain, `{"id":2,"name":"p2"}`)
	if daemon.Logged("disagrees", "product:2", "name") != 1 || daemon.Logged("secret") > 0 {
		t.Error("want one warning, without the value")
	}
	j, _ := jobs.New(r.Store, r.Keyspace, jobs.Audit)
	record, err := j.Load(t.Context())
	testenv.Must(t, err)
	var report audit.Report
	testenv.Must(t, json.Unmarshal(record.Last.Result, &report))
	if share, _ := report.Consistent(); share != 0.5 {
		t.Errorf("recorded %s", record.Last.Result)
	}
}
