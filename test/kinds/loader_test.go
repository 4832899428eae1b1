package kinds_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func pages(route, inLoader, more string) string {
	return fmt.Sprintf("keyspace \"page\" {\nkey = \"page:<id>\"\nquery = \"SELECT id FROM product\"\nloader {\nurl = \"URL%s<id>\"\n%s\n}\n%s\n}\n", route, inLoader, more)
}

const (
	anHour    = "ttl = \"1h\"\n"
	appWrites = `writes = "app"`
)

func TestALoadersValuesArePrewarmedFollowedRestoredAndAudited(t *testing.T) {
	w := newWorld(t, pages("/page/", `headers = { Token = "hunter2" }`, anHour+"restore = true\nprewarm {}\nbloom {}\nfollow {}\nhotkey {}"))
	w.servePickles()
	w.says(0, "check", "it answered for 3 keys", "a prewarm of 10 keys takes about")
	daemon := w.Start("run")
	daemon.Await("prewarm", "done")
	w.awaitString("page:10", pickle("p10"))
	w.awaitFollower("page")

	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.DB.Do("DELETE FROM product WHERE id = 2")
	w.App.Del(t.Context(), "page:3")
	w.awaitString("page:1", pickle("new"))
	w.awaitString("page:2", "")
	w.awaitString("page:3", pickle("p3"))
	w.says(0, "hot pin page:4 --for 1h")
	w.awaitRenewal("page:4")
	w.awaitString("page:4", pickle("p4"))

	w.App.Set(t.Context(), "page:5", pickle("old"), time.Hour)
	w.says(1, "audit", "8 matching, 1 stale", "the filter rejects 0 of 9")
	w.says(0, "inspect page:5", "form opaque")
	if daemon.Logged("hunter2") > 0 {
		t.Error("a header was logged")
	}
}

func TestAWrongURLChangesNoEntry(t *testing.T) {
	for name, tc := range map[string]struct {
		answer http.HandlerFunc
		want   string // in what each command says
	}{
		"404":          {http.NotFound, "held"},
		"a login page": {func(res http.ResponseWriter, _ *http.Request) { fmt.Fprint(res, "<!DOCTYPE html><html>") }, "the app answers 200 with"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, pages("/wrong/", "", anHour+`format { null_marker = "-" }`))
			w.Handle(tc.answer)
			for id := 1; id <= 6; id++ {
				w.App.Set(t.Context(), fmt.Sprint("page:", id), pickle("right"), time.Hour)
			}
			w.says(1, "check", "check loader.url")
			w.says(1, "prewarm page --overwrite", tc.want, "check loader.url")
			w.says(1, "refresh page:1", tc.want)
			if keys := w.App.Keys(t.Context(), "page:*").Val(); len(keys) != 6 || w.App.Get(t.Context(), "page:1").Val() != pickle("right") {
				t.Errorf("the keys are %q", keys)
			}
		})
	}
}

func TestARefusedTokenIsNamedThoughNoKeyIsKnown(t *testing.T) {
	w := newWorld(t, strings.Replace(pages("/page/", "", anHour), "query", "# query", 1))
	w.Handle(func(res http.ResponseWriter, _ *http.Request) { res.WriteHeader(http.StatusUnauthorized) })
	w.says(1, "check", "401 Unauthorized", "correct loader.headers")
	w.says(1, "refresh page:1", "401 Unauthorized")
	w.Handle(http.NotFound)
	w.says(0, "check", "no key is known")
}

func TestAPrewarmGivesUpOnALoaderThatFillsNothing(t *testing.T) {
	w := newWorld(t, pages("/wrong/", appWrites+"\nmax_requests_per_second = 1000", ""))
	w.DB.Do("INSERT INTO product SELECT 1000 + a.id * 100 + b.id * 10 + c.id - 1, 'p' FROM product a, product b, product c")
	w.says(1, "prewarm page", "the loader filled none of the first keys")
	if n := len(w.Requests()); n > 900 {
		t.Errorf("it requested %d of 1010 keys", n)
	}
	w.says(1, "check", "the loader answers 404")
	w.Handle(func(http.ResponseWriter, *http.Request) {})
	w.says(1, "check", "page:1 did not appear")
}

func TestAFilterIsNotBuiltFromAQueryThatListsNoCachedID(t *testing.T) {
	w := newWorld(t, pages("/page/", appWrites, "bloom {}"))
	for id := 101; id <= 106; id++ {
		w.App.RPush(t.Context(), fmt.Sprint("page:", id), "x")
	}
	w.says(1, "bloom rebuild", "held", "no cached id matches a row")
}

func TestASingleKeyWithALoaderNeedsNoQuery(t *testing.T) {
	w := newWorld(t, "keyspace \"home\" {\nkey = \"home\"\nttl = \"2s\"\nmode = \"logical\"\nloader { url = \"URL/\" }\nprewarm {}\n}")
	w.Handle(func(res http.ResponseWriter, _ *http.Request) { fmt.Fprintln(res, `{"sale":false}`) })
	w.says(0, "prewarm", "1 filled")
	w.Handle(func(res http.ResponseWriter, _ *http.Request) { fmt.Fprintln(res, `{"sale":true}`) })
	w.Start("run")
	w.await("the envelope's value", `{"sale":true}`, func() string { return w.Entry("home").Value })
}

// serveLists is an app that caches each name in a list, and knows nothing of Stoker. It calls between
// after it has read a row, and before it writes.
func (w *world) serveLists(between func(name string)) {
	w.serveNames(func(_ http.ResponseWriter, id, name string) {
		if w.App.Exists(w.t.Context(), "page:"+id).Val() == 0 {
			between(name)
			w.App.RPush(w.t.Context(), "page:"+id, name)
		}
	})
}

func (w *world) awaitList(key, want string) {
	w.t.Helper()
	w.await(key, want, func() string { return strings.Join(w.App.LRange(w.t.Context(), key, 0, -1).Val(), " ") })
}

func TestAnAppsOwnKeysArePrewarmedFollowedAndRestored(t *testing.T) {
	w := newWorld(t, pages("/page/", appWrites, "restore = true\nprewarm {}\nfollow {}"))
	w.serveLists(func(string) {})
	w.says(0, "check", "the app filled page:1")
	w.says(0, "audit", "with none (values cannot be compared)")
	w.says(2, "hot pin page:1 --for 1h", "neither sees its values")
	daemon := w.Start("run")
	daemon.Await("prewarm", "done")
	w.awaitList("page:10", "p10")
	w.awaitFollower("page")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.App.Del(t.Context(), "page:2")
	w.awaitList("page:1", "new")
	w.awaitList("page:2", "p2")
	w.says(0, "status", `loader writes = "app"`)
}

func TestAnOldRowThatARequestCachesAfterItsChangeIsReplaced(t *testing.T) {
	w := newWorld(t, pages("/page/", appWrites, "follow {}"))
	w.serveLists(func(string) {})
	w.says(0, "prewarm page", "10 filled")
	w.Start("run")
	w.awaitFollower("page")

	// The row changes again while the app holds the first change, and the follower finds the key absent.
	var once sync.Once
	w.serveLists(func(string) {
		once.Do(func() {
			_, _ = w.DB.Exec("UPDATE product SET name = CONCAT('second', id) WHERE id <= 2")
			testenv.Eventually(t, "the follower's look", func() bool { return w.App.LIndex(t.Context(), "page:2", 0).Val() != "p2" })
		})
	})
	w.DB.Do("UPDATE product SET name = 'first' WHERE id = 1")
	w.awaitList("page:1", "second1")
}
