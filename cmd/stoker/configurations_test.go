package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// configOf writes a configuration of its own for a rig's servers, with a keyspace for each name.
func configOf(t *testing.T, r *testenv.Rig, names ...string) string {
	hcl := "scan { interval = \"200ms\" }\n"
	for _, name := range names {
		hcl += strings.NewReplacer(`"product"`, `"`+name+`"`, "product:", name+":").Replace(products(`ttl = "1h"`))
	}
	r.Configure(hcl)
	text, err := os.ReadFile(r.Path)
	testenv.Must(t, err)
	return writeConfig(t, string(text))
}

func statusOf(t *testing.T, config string) (report status.Report) {
	var out testenv.Buffer
	run(t.Context(), []string{"--config", config, "status", "--json"}, &out, &testenv.Buffer{})
	testenv.Must(t, json.Unmarshal([]byte(out.String()), &report))
	return report
}

func awaitRefresh(t *testing.T, r *testenv.Rig, key string) {
	t.Helper()
	testenv.Must(t, r.App.Set(t.Context(), key, `{"expire_time":1,"value":{"id":0}}`, 0).Err())
	testenv.Eventually(t, key+" to be refreshed", func() bool { return strings.Contains(r.App.GetRange(t.Context(), key, 0, -1).Val(), "name") })
}

// hit makes far more lookups than the error in the count of Stoker's own.
func hit(t *testing.T, r *testenv.Rig, key string) {
	testenv.Must(t, r.App.MGet(t.Context(), slices.Repeat([]string{key}, 1000)...).Err())
}

func awaitProblems(t *testing.T, config string, want ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("the problems %q", want), func() bool {
		ofKeyspaces := slices.DeleteFunc(statusOf(t, config).Problems, func(p status.Problem) bool { return p.Keyspace == "" })
		return slices.EqualFunc(ofKeyspaces, want, func(p status.Problem, part string) bool { return strings.Contains(p.String(), part) })
	})
}

func TestTwoConfigurationsOnOneRedisAreBothTended(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	r.Products(1)
	shop, blog := configOf(t, r, "item", "user"), configOf(t, r, "post", "user")
	testenv.Start(t, nil, "run", "--config", shop).Await("sweeping this primary")
	awaitProblems(t, blog, "post: no running daemon")

	second := testenv.Start(t, nil, "run", "--config", blog)
	for _, key := range []string{"item:1", "post:1", "user:1"} {
		awaitRefresh(t, r, key)
	}
	all := configOf(t, r, "item", "post", "user")
	testenv.Eventually(t, "each keyspace's entry to be counted once", func() bool {
		return !slices.ContainsFunc(statusOf(t, all).Keyspaces, func(k status.Keyspace) bool { return k.Stats == nil || k.Stats.Entries() != 1 })
	})
	awaitProblems(t, all)

	testenv.Eventually(t, "one daemon alone to count the apps' lookups", func() bool {
		hit(t, r, "user:1")
		awaitRefresh(t, r, "post:1") // which shows in the second daemon's rates once it has any
		report := statusOf(t, all)
		counting := slices.DeleteFunc(report.Instances, func(in status.Instance) bool { return in.PerSecond.AppHits == 0 })
		return report.PerSecond.Refreshes["post"] > 0 && len(counting) == 1
	})

	text, err := os.ReadFile(shop)
	testenv.Must(t, err)
	awaitProblems(t, writeConfig(t, strings.Replace(string(text), "item:<id>", "sku:<id>", 1)), "item: no running daemon", `with the key item:<id>`)
	awaitProblems(t, writeConfig(t, strings.Replace(string(text), `"item"`, `"sku"`, 1)), "sku: no running daemon", "under the name item")

	awaitProblems(t, all) // or the last sweep on record may be one that found an entry overdue
	second.Stop()
	awaitProblems(t, all, "post: no running daemon")
}
