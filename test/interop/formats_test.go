//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func logical(name, key, table, format string) string {
	return fmt.Sprintf(`
		keyspace %q {
			key   = %q
			query = "SELECT * FROM %s"
			mode  = "logical"
			ttl   = "1h"
			format {
				time_zone = %q
				%s
			}
		}`, name, key, table, zone, format)
}

var (
	shops    = logical("shop", "cache:shop:<id>", "tb_shop", `preset = "hmdp"`)
	products = logical("product", "product:<id>", "product", `preset = "cachedata"`)
)

// documented returns the configuration in the manual that has some text.
func documented(t *testing.T, text string) string {
	t.Helper()
	for _, rest := range strings.Split(read(t, "../../docs/formats.md"), "```hcl\n")[1:] {
		if block, _, _ := strings.Cut(rest, "```"); strings.Contains(block, text) {
			return block
		}
	}
	t.Fatalf("the manual has no configuration with %s", text)
	return ""
}

func TestJavaAndStokerReadEachOthersEntries(t *testing.T) {
	vouchers := documented(t, `keyspace "voucher"`)
	r := world(t, shops+products+"\n"+vouchers)
	jvm := java(t, r, redisson3)
	daemon := r.Start("run")
	for name, table := range map[string]string{"shop": "tb_shop", "product": "product", "voucher": "voucher"} {
		t.Run(name, func(t *testing.T) {
			app := jvm.during(t)
			r.Run(0, "prewarm", name)
			for _, id := range ids {
				app.await(time.Hour, name, "check", id)
			}

			// The app's entries expire in two seconds, and then only Stoker can give them the new names.
			for _, id := range ids {
				app.expect("ok", name, "warm", id, 2)
			}
			r.DB.Do("UPDATE " + table + " SET name = CONCAT(name, '·新')")
			for _, id := range ids {
				app.await(time.Hour, name, "check", id)
				app.expect("·新", name, "get", id)
			}
		})
	}

	t.Run("a row that is gone is no row to the app", func(t *testing.T) {
		app := jvm.during(t)
		r.DB.Do("DELETE FROM tb_shop WHERE id = 2")
		r.DB.Do("DELETE FROM product WHERE id = 2")
		r.Run(0, "refresh", "cache:shop:2", "product:2")
		for _, name := range []string{"shop", "product"} {
			if got := app.ask(name, "get", 2); got != "null" {
				t.Errorf("the app got %s", got)
			}
		}
	})
	daemon.Stop()
	quiet(t, daemon)

	t.Run("Jackson reads times as text too", func(t *testing.T) {
		r.Configure(strings.ReplaceAll(vouchers, `"array"`, `"iso"`))
		r.App.FlushAll(t.Context())
		r.Run(0, "prewarm", "voucher")
		for _, id := range ids {
			jvm.during(t).await(time.Hour, "voucher", "check", id)
		}
	})
}

// quiet fails the test if a daemon complained.
func quiet(t *testing.T, daemon *testenv.Process) {
	t.Helper()
	if daemon.Logged("[WARN]")+daemon.Logged("[ERROR]") > 0 {
		t.Error("the daemon complained")
	}
}

const stokerProducts = `
	keyspace "product" {
		key   = "product:<id>"
		query = "SELECT * FROM product"
		mode  = "logical"
		ttl   = "1h"
		bloom { false_positive_rate = 0.000001 }
		format { time_zone = "` + zone + `" }
	}`

func TestPythonAndStokerReadEachOthersEntries(t *testing.T) {
	r := world(t, stokerProducts)
	app := python(t, r, "2")
	r.Run(0, "prewarm", "product")
	for _, id := range ids {
		app.await(time.Hour, "check", id)
		app.expect("ok", "rename", id, "红茶")
		app.expect("红茶", "get", id) // a fill, which expires in two seconds
	}
	r.DB.Do("UPDATE product SET name = '绿茶'")
	daemon := r.Start("run")
	for _, id := range ids {
		app.await(time.Hour, "check", id)
		app.expect("绿茶", "get", id)
	}
	daemon.Stop()
	quiet(t, daemon)
}

func TestPythonReadsAFilterInPartsWhileTheirNumberChanges(t *testing.T) {
	r := world(t, stokerProducts)
	app := python(t, r, "3600")
	loads := 0
	expectLoads := func() {
		t.Helper()
		if got := app.ask("loads"); got != fmt.Sprint(loads) {
			t.Fatalf("the app has loaded %s rows, want %d", got, loads)
		}
	}
	rows := slices.Clone(ids)
	for round, parts := range []string{"16", "16", "4", "1", "7"} {
		r.Configure(strings.Replace(stokerProducts, "{ false_positive_rate = 0.000001 }", "{\nfalse_positive_rate = 0.000001\nannounced = true\nparts = "+parts+"\n}", 1))
		r.Run(0, "bloom", "rebuild")
		created := fmt.Sprint(2000 + round)
		app.expect("ok", "create", created, "id="+created)
		rows = append(rows, created)
		for _, id := range rows {
			r.App.Del(t.Context(), "product:"+id)
			app.expect("id="+id, "get", id)
		}
		for id := 1000; id < 1100; id++ {
			app.expect("None", "get", id)
		}
		loads += len(rows)
		expectLoads()
	}

	// Parts that are lost refuse nothing.
	testenv.Must(t, r.App.Del(t.Context(), r.App.Keys(t.Context(), "stoker:{product:*").Val()...).Err())
	app.expect("None", "get", 1000)
	loads++
	expectLoads()
}

func TestPythonBelievesAnUnsureFilterOnlyUnderAFlood(t *testing.T) {
	r := world(t, stokerProducts)
	app := python(t, r, "3600")
	r.Run(0, "bloom", "rebuild")
	began := time.Now()
	app.expect("None", "get", 900) // which must leave no marker
	const imported, bogus = 50, 1000
	for id := 900; id < 900+imported; id++ {
		r.DB.Do("INSERT INTO product VALUES (?, 'unannounced', 1, 1, NULL, NOW())", id)
	}
	for id := 900; id < 900+imported; id++ {
		app.expect("unannounced", "get", id)
		if !r.App.SIsMember(t.Context(), r.Keyspace.Label.Added(), fmt.Sprint("product:", id)).Val() {
			t.Fatalf("the app did not announce %d", id)
		}
	}
	for id := range bogus {
		app.expect("None", "get", 5000+id)
	}
	loads, err := strconv.Atoi(app.ask("loads"))
	if allowed := imported + 20 + int(20*time.Since(began).Seconds()); err != nil || loads > allowed {
		t.Errorf("the app has loaded %d rows (%v), where %d are allowed", loads, err, allowed)
	}
}

func TestPythonFollowsTheWholeReadPath(t *testing.T) {
	r := world(t, stokerProducts)
	app := python(t, r, "3600")
	loads := func(want string) {
		t.Helper()
		if got := app.ask("loads"); got != want {
			t.Fatalf("the app has loaded %s rows, want %s", got, want)
		}
	}

	// With no filter a missing row costs one load, and then its marker answers.
	app.expect("None", "get", 404)
	app.expect("None", "get", 404)
	loads("1")
	if e := r.Entry("product:404"); e.Form != codec.Marker {
		t.Fatalf("the app cached %s", e.Form)
	}

	// With one it costs none, whatever its size, and every real row passes.
	for round, rate := range []string{"0.000001", "0.00000001"} {
		r.Configure(strings.Replace(stokerProducts, "{ false_positive_rate = 0.000001 }", "{\nannounced = true\nfalse_positive_rate = "+rate+"\n}", 1))
		r.Run(0, "bloom", "rebuild")
		for id := 1000; id < 1200; id++ {
			app.expect("None", "get", id)
		}
		for _, id := range ids {
			r.App.Del(t.Context(), "product:"+id)
			app.expect("id="+id, "get", id)
		}
		loads(fmt.Sprint(1 + 3*(round+1)))
	}

	// A row that it announces passes at once; one that nobody announces passes once the seal is gone.
	app.expect("ok", "create", 1000, "新茶")
	app.expect("新茶", "get", 1000)
	r.DB.Do("INSERT INTO product VALUES (1001, 'unannounced', 1, 1, NULL, NOW())")
	app.expect("None", "get", 1001)
	r.App.SRem(t.Context(), r.Keyspace.Label.Added(), "")
	app.expect("unannounced", "get", 1001)

	// An expired envelope is served as it is, and refreshed behind the request.
	old := strings.Replace(r.Entry("product:1001").Value, "unannounced", "stale", 1)
	r.App.Set(t.Context(), "product:1001", r.Keyspace.Format.Wrap(old, time.Unix(1, 0)), 0)
	app.expect("stale", "get", 1001)
	app.await(time.Hour, "check", 1001)
	testenv.Eventually(t, "the app to release its lock", func() bool { return r.App.Exists(t.Context(), "product:1001:updating").Val() == 0 })

	// A plain value is read too.
	r.App.Set(t.Context(), "product:1001", old, time.Minute)
	app.expect("stale", "get", 1001)
}
