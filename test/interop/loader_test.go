//go:build interop

package interop

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// How a value begins.
const (
	pickled       = "\x80\x05"
	jdkSerialized = "\xac\xed"
)

// warmed checks a shipped configuration and runs it. It returns once the daemon has prewarmed the keyspaces and follows them.
func warmed(t *testing.T, r *testenv.Rig, op operator, keyspaces ...string) *testenv.Process {
	t.Helper()
	op.run("check")
	testenv.Must(t, r.App.FlushAll(t.Context()).Err()) // the requests of check have had the app fill some keys
	daemon := op.start("run")
	for _, name := range keyspaces {
		daemon.Await("prewarm", "done", name)
	}
	testenv.Eventually(t, "the follower", func() bool { return strings.Count(op.run("status"), "up to date") == len(keyspaces) })
	return daemon
}

// wantEntries wants a value that begins in some way, and has a TTL, under a prefix for each id.
func wantEntries(t *testing.T, r *testenv.Rig, prefix, beginning string) {
	t.Helper()
	for _, id := range ids {
		raw, ttl := r.App.Get(t.Context(), prefix+id).Val(), r.App.TTL(t.Context(), prefix+id).Val()
		if !strings.HasPrefix(raw, beginning) || ttl < 20*time.Minute {
			t.Fatalf("%s holds %q for %v", prefix+id, raw, ttl)
		}
	}
}

// awaitText waits until a key's value has some text in it. Both serializers write ASCII as it is.
func awaitText(t *testing.T, r *testenv.Rig, key, text string) {
	t.Helper()
	testenv.Eventually(t, key+" to hold "+text, func() bool { return strings.Contains(r.App.Get(t.Context(), key).Val(), text) })
}

func awaitGone(t *testing.T, r *testenv.Rig, key string) {
	t.Helper()
	testenv.Eventually(t, key+" to go", func() bool { return r.App.Exists(t.Context(), key).Val() == 0 })
}

// stopAndRename leaves no name in MySQL that is also cached, so a page that shows one has read the cache.
func stopAndRename(t *testing.T, r *testenv.Rig, daemon *testenv.Process) {
	t.Helper()
	daemon.Stop()
	quiet(t, daemon)
	r.DB.Do("UPDATE product SET name = 'not cached'")
	r.DB.Do("UPDATE tb_shop SET name = 'not cached'")
}

func TestDjangosPicklesAreFreshBeforeAnyReaderAsks(t *testing.T) {
	t.Parallel()
	const token = "LOADER_TOKEN=of-this-test"
	r, app := world(t, shops), newSite(t)
	app.start([]string{token, "REDIS_URL=redis://" + r.Nodes[0].Addr, "DATABASE_URL=mysql://root@" + mysqlAt(t, r)},
		venvPython, "-B", examples+"django/manage.py", "runserver", "--noreload", app.addr)
	op := newOperator(t, r, read(t, examples+"django/stoker.hcl"))
	op.env = append(op.env, token, "SHOP_URL="+app.url())

	daemon := warmed(t, r, op, "product", "card")
	wantEntries(t, r, ":1:product:", pickled)
	wantEntries(t, r, ":1:card:", pickled)

	r.DB.Do("UPDATE product SET name = 'Oolong' WHERE id = 1")
	r.DB.Do("UPDATE tb_shop SET name = 'Canal Cafe' WHERE id = 1")
	awaitText(t, r, ":1:product:1", "Oolong")
	awaitText(t, r, ":1:card:1", "Canal Cafe")

	r.DB.Do("DELETE FROM product WHERE id = 2")
	r.DB.Do("DELETE FROM tb_shop WHERE id = 2")
	awaitGone(t, r, ":1:product:2")
	awaitGone(t, r, ":1:card:2") // Django could not unpickle a null marker

	stopAndRename(t, r, daemon)
	app.expect("/products/1/", http.StatusOK, `"name": "Oolong", "price": "19.90"`)
	app.expect("/cards/1/", http.StatusOK, `"name": "Canal Cafe"`)
	app.expect("/products/2/", http.StatusNotFound, "")
	app.expect("/cards/2/", http.StatusNotFound, "")
	app.expect("/internal/cache/cards/1/", http.StatusForbidden, "")
}

func TestJavasObjectsAndListsAreFreshBeforeAnyReaderAsks(t *testing.T) {
	t.Parallel()
	r, app := world(t, shops), newSite(t)
	_, port, _ := net.SplitHostPort(app.addr)
	app.start(nil, "java", append(javaArgs(t, r, redisson3, "Site"), port)...)
	op := newOperator(t, r, read(t, examples+"java/stoker.hcl"))
	op.env = append(op.env, "SHOP_URL="+app.url())
	lists := func(key string, names ...string) bool {
		return slices.Equal(r.App.LRange(t.Context(), key, 0, -1).Val(), names)
	}

	daemon := warmed(t, r, op, "offer", "ranking")
	wantEntries(t, r, "offer:", jdkSerialized)
	if !lists("ranking:1", "运河茶餐厅") || !lists("ranking:1790000000000000001", "十九位") || r.App.LLen(t.Context(), "ranking:2").Val() != 1 {
		t.Fatalf("the lists are not all there: %q", r.App.Keys(t.Context(), "ranking:*").Val())
	}

	r.DB.Do("UPDATE product SET name = 'Oolong' WHERE id = 1")
	r.DB.Do("UPDATE tb_shop SET name = 'Canal Cafe', type_id = 1 WHERE id = 2")
	awaitText(t, r, "offer:1", "Oolong")
	testenv.Eventually(t, "the shop to join its new type", func() bool { return lists("ranking:1", "运河茶餐厅", "Canal Cafe") })
	awaitGone(t, r, "ranking:2")

	stopAndRename(t, r, daemon)
	app.expect("/offers/1", http.StatusOK, "Oolong for 19.90")
	app.expect("/rankings/1", http.StatusOK, "运河茶餐厅\nCanal Cafe")
	app.expect("/rankings/2", http.StatusNotFound, "")
}
