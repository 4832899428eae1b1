package check

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestEntriesAreComparedWithTheFormatAndTheQuery(t *testing.T) {
	t.Parallel()
	const query = "SELECT id, name FROM product"
	r := testenv.New(t, products()+keyspaceOf("jdk", query)+keyspaceOf("java", query)+keyspaceOf("wider", query)+keyspaceOf("none", query)+
		keyspaceOf("typed", query, `format { row_members = { "@class" = "P" } }`)+keyspaceOf("form", query, `format { preset = "hmdp" }`))
	r.Products(2)
	testenv.Must(t, r.App.MSet(t.Context(),
		"product:1", `{"id":1,"name":"secret"}`, "product:2", "NULL_OBJECT", "product:\x1b[2J", "secret", "product:1:updating", "1",
		"jdk:1", "\xac\xed\x00\x05secret",
		"java:1", `{"data":{"id":1,"name":"secret"},"expireTime":1893456000000}`,
		"wider:1", `{"expire_time":1,"value":{"id":1,"name":"secret","price":1}}`, "wider:2", `{"id":2,"two words":1}`,
		"typed:1", `{"@class":"P","id":1}`,
		"form:1", `{"data":{"id":1},"expireTime":1893456000000}`,
	).Err())

	fs := run(t, r)
	fs.has("ok product entries", "1 sampled key with no row", `"product:\x1b[2J"`)
	fs.has("problem jdk entries", "JDK-serialized")
	fs.has("problem java entries", `preset = "cachedata"`)
	fs.has("warning wider entries", "2 of 2 sampled entries would not be refreshed", `the member "price"`)
	fs.has("skipped none entries")
	fs.has("ok typed entries")
	fs.has("problem form entries", "set mode to the form that the app reads")
	fs.lacks("secret", "\x1b")
}

func TestALargeCacheIsSampledAndItsEnvelopesCountAgainstTheBudget(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "11s"`, `jitter = "0"`))
	r.Products(600)
	testenv.Must(t, r.App.Eval(t.Context(), `for i = 1, 50000 do redis.call('SET', 'product:' .. i, '{"expire_time":1,"value":{}}') end return 1`, nil).Err())
	send(t, r, "CONFIG RESETSTAT")

	// A hundred batches in the 9.9 s before an entry comes due.
	r.Config.Database.MaxConnections, r.Config.Database.MaxQueriesPerSecond = 100, 15
	run(t, r).has("warning budget", "about 5051 keys a second", "68% of mysql.max_queries_per_second", "to 21")
	stats, err := redisconn.ReadInfo(t.Context(), r.Store.Node(r.Nodes[0].Addr), "commandstats")
	testenv.Must(t, err)
	for command, most := range map[string]int{"scan": scanPages + 1, "getrange": censusKeys + source.MaxBatch + 1} { // with those for the format
		if calls, _ := strconv.Atoi(stats.Part("cmdstat_"+command, "calls")); calls == 0 || calls > most {
			t.Errorf("%d calls of %s, want 1 to %d", calls, command, most)
		}
	}
	r.Config.Database.MaxQueriesPerSecond = 10
	run(t, r).has("problem budget", "102%")
}

func TestSlowQueryCannotKeepUp(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, keyspaceOf("slow", "SELECT id, SLEEP(0.01) AS z FROM product", `mode = "logical"`, `ttl = "2s"`, "prewarm {}")+
		keyspaceOf("slower", "SELECT id, SLEEP(0.01) AS z FROM product", `mode = "logical"`, `ttl = "2s"`, "prewarm {}"))
	r.Products(80)
	r.Config.Database.MaxConnections = 1
	run(t, r).has("problem budget", "raise mysql.max_connections")
}

func TestMemoryEstimateIsNearWhatAPrewarmTakes(t *testing.T) {
	t.Parallel()
	for name, hcl := range map[string]string{
		"plain":    products("prewarm {}"),
		"envelope": keyspaceOf("product", "SELECT id, REPEAT(name, 60) AS name FROM product WHERE id > 1000", "prewarm {}", `mode = "logical"`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testenv.New(t, hcl, "--maxmemory", "2mb")
			r.Products(40_000)
			fs := run(t, r)
			fs.has("warning memory", "raise maxmemory")
			_, after, _ := strings.Cut(fs.has("ok product memory", "MB"), "about ")
			estimate, err := strconv.ParseFloat(strings.Fields(after + " none")[0], 64)
			testenv.Must(t, err)

			send(t, r, "CONFIG SET maxmemory 0")
			before := primaryOf(t, r).info.Int("used_memory")
			r.Run(0, "prewarm")
			took := float64(primaryOf(t, r).info.Int("used_memory")-before) / 1e6
			if t.Logf("estimated %.2f MB, took %.2f", estimate, took); estimate < took*0.7 || estimate > took*1.5 {
				t.Error("the estimate is far off")
			}
		})
	}
}

func TestWhatMayBeTheAppsOwnIsReported(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`shape = "value"`, "restore = true"))
	r.Products(2)
	r.App.Set(t.Context(), "product:1", 100, 0)
	r.App.Set(t.Context(), "product:2", 100, time.Hour)
	fs := run(t, r)
	fs.has("warning product entries", "2 sampled entries would keep a number", "product:1", "counters = []")
}

func TestEachStateOfAFormatIsReportedWithItsEvidence(t *testing.T) {
	t.Parallel()
	const query = "SELECT id, name FROM product"
	var hcl string
	for _, name := range []string{"wider", "nulls", "proven", "old", "empty"} {
		hcl += keyspaceOf(name, query)
	}
	r := testenv.New(t, testenv.Unstated+hcl+keyspaceOf("stated", query, `format { preset = "plain" }`))
	r.Products(5)
	for name, rest := range map[string]string{"wider": `"pID","avatar":"a"`, "nulls": `"pID","avatar":null`, "proven": `"pID"`, "old": `"old"`} {
		for id := 1; id <= 5; id++ {
			value := strings.ReplaceAll(`{"id":ID,"name":`+rest+"}", "ID", fmt.Sprint(id))
			testenv.Must(t, r.App.Set(t.Context(), fmt.Sprint(name, ":", id), value, 0).Err())
		}
	}
	fs := run(t, r)
	fs.has("problem wider format", "contradicted", `the member "avatar"`)
	fs.has("problem nulls format", "contradicted", `the member "avatar"`)
	fs.has("ok proven format", "proven: 5 of 5 sampled entries", `preset = "plain"`)
	fs.has("warning old format", "unknown", "5 of 5 sampled entries differ", "old:1", "in name")
	fs.has("warning empty format", "unknown", `preset = "plain"`)
	fs.has("ok stated format", "stated")
}
