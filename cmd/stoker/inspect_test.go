package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestInspectComparesAKeyWithItsSourceAndShowsNoValue(t *testing.T) {
	t.Parallel()
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/page/1" {
			t.Errorf("the app was asked for %s, and might write it", req.URL.Path)
		}
		_, _ = w.Write([]byte("secret, new"))
	}))
	defer app.Close()
	r, ctx := testenv.New(t, products(`ttl = "1h"`, "bloom { announced = true }")+strings.ReplaceAll(`
		keyspace "item" {
			key   = "item:<id>"
			query = "SELECT id, name FROM product"
			shape = "hash"
			ttl   = "1h"
		}
		keyspace "lost" {
			key   = "lost:<id>"
			query = "SELECT id FROM no_such_table"
			ttl   = "1h"
		}
		keyspace "page" {
			key = "page:<id>"
			ttl = "1h"
			loader { url = "APP/page/<id>" }
		}
		keyspace "view" {
			key = "view:<id>"
			loader {
				url    = "APP/view/<id>"
				writes = "app"
			}
		}`, "APP", app.URL)), t.Context()
	r.Products(6)
	stoker(t, r.Path, exitDone, "bloom", "rebuild")
	r.DB.Do("INSERT INTO product VALUES (7, 'secret')")
	for key, value := range map[string]string{
		"product:1": `{"name":"p1", "id":1}`, "product:2": `{"id":2,"name":"secret","secret@example.com":1}`, "product:3": "NULL_OBJECT",
		"product:98": "NULL_OBJECT", "product:99": `{"id":99,"name":"secret"}`, "product:4": "secret", "product:05": `{"id":5}`,
		"product:6": `{"expire_time":1,"value":{"id":6,"name":"p6"}}`, "lost:1": `{"id":1}`, "page:1": "secret, old", "view:1": "secret",
	} {
		r.App.Set(ctx, key, value, time.Hour)
	}
	r.App.HSet(ctx, "item:1", "id", 1, "name", "secret", "secret:42", 1)
	r.App.Set(ctx, "product:6:updating", 1, 0)
	before := changesTo(t, r)

	var wg sync.WaitGroup // since a stale key is looked at twice, two seconds apart
	for key, want := range map[string][]string{
		"product:1":  {"matching\n", "the app loads it at its first miss after the TTL ends, in ", "no daemon tends product"},
		"product:2":  {"stale: it differs from its source in name, (members that the query lacks)", "stoker refresh product:2"},
		"product:3":  {"stale: it says that there is no row, and there is one"},
		"product:98": {"matching: it says that there is no row"},
		"product:99": {"stale: its row is gone"},
		"product:4":  {"unknown: the entry cannot be read", "if not, DEL the key"},
		"product:05": {"unknown", "the id is not written as the id column's values are"},
		"product:6":  {"matching", "(blocked) it is overdue", "DEL the lock"},
		"product:7":  {"not cached: its source has a row", "(blocked) the app loads it", "stoker bloom rebuild product"},
		"item:1":     {"stale: it differs from its source in name, (members that the query lacks)", "it has no TTL, so it never comes due"},
		"lost:1":     {"unknown: its source could not be read", "plain, 8 bytes", "no_such_table"},
		"page:1":     {"stale: it differs from its source in (whole value)"},
		"page:2":     {"not cached"},
		"view:1":     {"unknown", "asking the app could write it"},
	} {
		wg.Go(func() {
			var out testenv.Buffer
			code := run(ctx, []string{"--config", r.Path, "inspect", key}, &out, &out)
			contains(t, out.String(), want...)
			if code != exitDone || strings.Contains(out.String(), "secret") {
				t.Errorf("exit code %d:\n%s", code, &out)
			}
		})
	}
	wg.Wait()
	if changesTo(t, r) != before {
		t.Error("inspect wrote to Redis")
	}
}
