package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/cli/inspect"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestInspectSaysWhichTableLastChangedAKeyAndStatusHowFast(t *testing.T) {
	t.Parallel()
	r := withBinlog(t, `
		keyspace "card" {
			key = "card:<id>"
			follow {
				action = "delete"
				table "product" {}
				table "brand" { ids = "SELECT id FROM product WHERE id + 100 IN (<id>)" }
			}
		}`)
	r.DB.Do("CREATE TABLE brand (id INT PRIMARY KEY)")
	const history = "stoker:{card}:changes"
	awaitChange := func(key, table string) {
		t.Helper()
		testenv.Eventually(t, "a change of "+key+" by "+table, func() bool {
			var in inspect.Report
			testenv.Must(t, json.Unmarshal([]byte(stoker(t, r.Path, exitDone, "inspect", key, "--json")), &in))
			return strings.HasSuffix(in.LastChange.Table, "."+table)
		})
	}
	daemon := r.Start("run")
	awaitServed(t, daemon, "/", "up to date", "no change in the last hour")
	contains(t, stoker(t, r.Path, exitDone, "inspect", "card:1"), "not in the record of changes, which is empty")

	r.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	awaitChange("card:1", "product")
	r.DB.Do("INSERT INTO brand VALUES (101)")
	awaitChange("card:1", "brand")
	contains(t, stoker(t, r.Path, exitDone, "inspect", "card:1"), "), by a change to ", ".brand\n")
	contains(t, stoker(t, r.Path, exitDone, "inspect", "card:2"), "not in the record of changes, which began ")
	awaitServed(t, daemon, "/", "from a change to the cache, over 2 keys in the last hour")
	awaitServed(t, daemon, "/metrics", `stoker_follow_latency_p99_seconds{keyspace="card"} `)
	contains(t, stoker(t, r.Path, exitDone, "status"), "p50 ", ", p99 ", "over 2 keys")

	// A bulk update is recorded only in part, and a record that is full does not grow.
	pipe := r.App.Pipeline()
	for range 998 {
		pipe.Do(t.Context(), "xadd", history, "*", "other", "12345678")
	}
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)
	r.DB.Do(`INSERT INTO product WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 100)
		SELECT 1000 * a.i + b.i, 'bulk' FROM n a, n b`)
	testenv.Eventually(t, "a gap in the record", func() bool {
		return strings.Contains(stoker(t, r.Path, exitDone, "inspect", "card:2"), "it may be among the keys that changed unrecorded")
	})
	if entries := r.App.XLen(t.Context(), history).Val(); entries != 1000 {
		t.Errorf("the record has %d entries", entries)
	}
}
