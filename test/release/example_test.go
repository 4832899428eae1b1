package release

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// example/config.hcl is the release's config.hcl, byte for byte. Its packages installed that file, and an
// upgrade does not replace it.
func TestReleasedExampleFillsAnEmptyCache(t *testing.T) {
	eachRelease(t, v2, func(t *testing.T, r release) {
		db := testenv.Database(t)
		w := newWorld(t, r, db, db.Name).install("example/config.hcl", "example/tables.sql")
		w.with("STOKER_REDIS_ADDR="+w.rdb.Options().Addr, "STOKER_HTTP_LISTEN=127.0.0.1:0").start("run")

		for key, want := range map[string]struct {
			envelope bool
			value    string
		}{
			"product:1": {false, `{"id":1,"name":"Teapot","category_id":7}`},
			"product:2": {false, `{"id":2,"name":"Cup","category_id":8}`},
			"price:1":   {true, `{"id":1,"price":19.90}`},
			"price:2":   {true, `{"id":2,"price":4.50}`},
			"stock:1":   {true, `101`},
			"stock:2":   {true, `102`},
			"home:headlines": {true, `[{"id":2,"title":"Sale","published_at":"2020-01-02T08:00:00Z"},` +
				`{"id":1,"title":"Open","published_at":"2020-01-01T08:00:00Z"}]`},
		} {
			testenv.Eventually(t, key+" to be filled", func() bool { return w.value(key) != "" })
			entry := w.value(key)
			value := entry
			if want.envelope {
				value = gjson.Get(entry, "value").Raw
			}
			if value != want.value || gjson.Get(entry, "expire_time").Exists() != want.envelope {
				t.Errorf("%s holds %s, want %+v", key, entry, want)
			}
		}
	})
}
