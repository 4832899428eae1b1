package kinds_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func hashes(query, more string) string {
	return fmt.Sprintf("keyspace \"item\" {\nkey = \"item:<id>\"\nshape = \"hash\"\nttl = \"1h\"\nquery = %q\n%s\n}\n", query, more)
}

func (w *world) awaitField(key, field, want string) {
	w.t.Helper()
	w.await(key, want, func() string { // with no command that counts as a read
		pairs, _ := w.App.HScan(w.t.Context(), key, 0, field, 100).Val()
		return append(pairs, "", "")[1]
	})
}

func TestAHashHasAFieldForEachColumnThatIsNotNull(t *testing.T) {
	w := newWorld(t, hashes("SELECT * FROM item", `format {
		member_names = "camel_case"
		times = "text"
		booleans = ["on_sale"]
		row_members = { _class = "com.example.Item", version = 2 }
	}`))
	w.DB.Do("CREATE TABLE item (id INT PRIMARY KEY, name TEXT, price DECIMAL(6, 2), on_sale BIT(1), made_at DATETIME, picture BLOB, note TEXT)")
	w.DB.Do("INSERT INTO item VALUES (1, '\"茶\" <b>', 19.90, 1, '2030-01-01 08:00:05', x'00ff', NULL)")
	w.says(0, "prewarm item", "1 filled")
	want := map[string]string{
		"_class": "com.example.Item", "version": "2", "id": "1", "name": `"茶" <b>`, "price": "19.90", "onSale": "true", "madeAt": "2030-01-01 08:00:05", "picture": "\x00\xff",
	}
	if got := w.App.HGetAll(t.Context(), "item:1").Val(); !maps.Equal(got, want) || w.App.TTL(t.Context(), "item:1").Val() <= 0 {
		t.Errorf("got %q", got)
	}

	w.App.HSet(t.Context(), "item:1", "price", "19.9")
	w.says(0, "audit", "1 matching")
	w.App.HSet(t.Context(), "item:1", "name", "old", "extra", "1")
	w.says(0, "check", `the member "extra", which the query lacks`)
	w.says(0, "audit --repair", "1 stale", "1 repaired", "extra, name")
	want["extra"] = "1"
	if got := w.App.HGetAll(t.Context(), "item:1").Val(); !maps.Equal(got, want) {
		t.Errorf("the repair left %q", got)
	}
	w.says(0, "inspect item:1", "form hash")
}

func TestHashesArePrewarmedFollowedRestoredAndKeptWhileHot(t *testing.T) {
	w := newWorld(t, hashes("SELECT id, name FROM product", "prewarm {}\nbloom {}\nfollow {}\nhotkey { min_qps = 1 }"))
	w.Start("run")
	w.awaitField("item:10", "name", "p10")
	w.awaitFollower("item")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.DB.Do("DELETE FROM product WHERE id = 2")
	w.awaitField("item:1", "name", "new")
	w.await("item:2", "0", func() string { return fmt.Sprint(w.App.Exists(t.Context(), "item:2").Val()) })

	testenv.Eventually(t, "a hot hash", func() bool {
		w.App.HGetAll(t.Context(), "item:3")
		w.App.Get(t.Context(), "item:4")
		w.App.HIncrBy(t.Context(), "item:5", "views", 1)
		return w.App.ZScore(t.Context(), "stoker:{item}:hot", "item:3").Err() == nil
	})
	if hot := w.App.ZRange(t.Context(), "stoker:{item}:hot", 0, -1).Val(); len(hot) != 1 {
		t.Errorf("the hot keys are %q, though only one was read as a hash", hot)
	}
	w.awaitRenewal("item:3")
	w.App.Del(t.Context(), "item:3")
	w.awaitField("item:3", "name", "p3")
	testenv.Eventually(t, "a sweep to count the hashes", func() bool { return strings.Contains(w.Run(0, "status").Stdout.String(), "9 plain") })
}

func TestHashesAreNotWrittenAmongStrings(t *testing.T) {
	w := newWorld(t, hashes("SELECT id, name FROM product", ""))
	for id := 1; id <= 6; id++ {
		w.App.Set(t.Context(), fmt.Sprint("item:", id), fmt.Sprintf(`{"id":%d}`, id), time.Hour)
	}
	w.says(1, "prewarm item", "held", "it is not a Redis hash")
	if n := w.App.Exists(t.Context(), "item:10").Val(); n > 0 {
		t.Error("a hash was written")
	}
}
