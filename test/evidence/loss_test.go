package evidence_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// withStock gives each product a stock of 100.
func (w *world) withStock() *world {
	w.DB.Do("ALTER TABLE product ADD stock INT NOT NULL DEFAULT 100, ADD sold INT NOT NULL DEFAULT 70")
	return w
}

func TestACountOfTheAppsOutlastsEveryReasonToWrite(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, stock FROM product", `shape = "value"`, "follow {}", "hotkey {}", plain)).withStock()
	w.cache(1, 3, "100")
	w.App.DecrBy(t.Context(), key(1), 30)
	w.start()
	w.says(0, "hot pin item:1")
	w.DB.Do("UPDATE product SET name = 'renamed', sold = 71 WHERE id = 1") // whose 70 is not the stock's
	w.DB.Do("UPDATE product SET stock = 90 WHERE id = 2")
	w.DB.Do("DELETE FROM product WHERE id = 3")
	w.await(2, "90") // which was a copy
	w.await(3, absent)
	w.says(1, "refresh item:1", "1 held")
	w.says(0, "prewarm item --overwrite", "1 held")
	w.says(1, "audit --repair", "1 stale")
	w.resync("product")
	w.want(1, "70")
	w.awaitStatus("item:1", "counters = []")
}

func TestACountInAHashStaysWhileItsOtherFieldsFollowTheRow(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name, stock FROM product", `shape = "hash"`, "follow {}")).withStock()
	for id := 1; id <= 2; id++ {
		w.App.HSet(t.Context(), key(id), "id", id, "name", fmt.Sprint("p", id), "stock", 100)
	}
	w.App.HIncrBy(t.Context(), key(1), "stock", -30)
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.DB.Do("UPDATE product SET stock = 90 WHERE id = 2")
	sold := 0
	testenv.Eventually(t, "the new name, while the app keeps counting", func() bool {
		for range 50 {
			w.App.HIncrBy(t.Context(), key(1), "stock", -1)
			sold++
		}
		return w.field(1, "name") == "new" && w.field(2, "stock") == "90"
	})
	w.resync("product")
	if got := w.field(1, "stock"); got != fmt.Sprint(70-sold) {
		t.Errorf("the stock is %s, want %d", got, 70-sold)
	}
}

func TestDeclaredCountersAreFilledAndThenNeverTouched(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, stock FROM product", `shape = "value"`, `counters = ["stock"]`, "prewarm {}", "follow {}", plain)).withStock()
	w.start()
	w.await(20, "100")
	w.App.DecrBy(t.Context(), key(1), 30)
	w.DB.Do("UPDATE product SET stock = 5 WHERE id <= 2")
	w.DB.Do("DELETE FROM product WHERE id = 3")
	w.says(0, "refresh item:1 --force", "1 present")
	w.resync("product")
	w.want(1, "70")
	w.want(2, "100")
	w.want(3, "100")
	w.awaitStatus("item:3", "its row is gone, and it holds a counter")
}

func TestNumbersThatAreDeclaredCopiesAreAlwaysReplaced(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, stock * 2 AS n FROM product", `shape = "value"`, "counters = []", "follow {}", plain)).withStock()
	w.cache(1, 1, "200")
	w.start()
	w.DB.Do("UPDATE product SET stock = 4")
	w.await(1, "8")
}

// withUsers makes a table with text ids, and caches its rows beside other keys that fit their pattern.
func (w *world) withUsers() (others map[string]string) {
	w.DB.Do("CREATE TABLE user (id VARCHAR(20) PRIMARY KEY, name TEXT)")
	others = map[string]string{}
	for _, id := range []string{"alice", "bob", "carol", "dave", "erin", "frank"} {
		w.DB.Do("INSERT INTO user VALUES (?, 'n')", id)
		w.set(id, fmt.Sprintf(`{"id":%q,"name":"n"}`, id))
		w.set(id+":token", "secret")
		w.App.Set(w.t.Context(), key(id+":cart"), fmt.Sprintf(`{"id":%q,"items":[1]}`, id), 0)
	}
	w.App.Set(w.t.Context(), key("next_id"), 7, 0)
	w.App.RPush(w.t.Context(), key("online"), "alice")
	for _, name := range w.App.Keys(w.t.Context(), "item:*").Val() {
		if id := strings.TrimPrefix(name, "item:"); strings.ContainsAny(id, ":_") || id == "online" {
			others[id] = w.describe(id)
		}
	}
	return others
}

// describe gives a key's value and how long it has left, roughly.
func (w *world) describe(id string) string {
	return fmt.Sprint(w.get(id), w.App.TTL(w.t.Context(), key(id)).Val().Round(time.Hour))
}

func TestAResyncLeavesTheAppsOtherKeysThatFitThePattern(t *testing.T) {
	t.Parallel()
	deleting := testenv.Unstated + "keyspace \"item\" {\nkey = \"item:<id>\"\nfollow {\naction = \"delete\"\ntable \"user\" {}\n}\n}\n"
	for name, hcl := range map[string]string{
		"refresh":           keyspace("SELECT id, name FROM user", "prewarm {}", "follow {}"),
		"with markers":      keyspace("SELECT id, name FROM user", "follow {}", `format { preset = "stoker" }`),
		"delete":            deleting,
		"delete with query": keyspace("SELECT id, name FROM user", `follow { action = "delete" }`),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, hcl)
			others := w.withUsers()
			w.start()
			w.DB.Session("SET sql_log_bin = 0", "DELETE FROM user WHERE id = 'bob'", "UPDATE user SET name = 'new' WHERE id = 'alice'")
			w.resync("user")
			for id, was := range others {
				if is := w.describe(id); is != was {
					t.Errorf("%s was %s, and is %s", key(id), was, is)
				}
			}
			if got := w.get("bob"); got != absent && got != "NULL_OBJECT" {
				t.Errorf("a deleted row is cached as %s", got)
			}
			if left := w.App.TTL(t.Context(), key("alice")).Val(); !strings.Contains(w.get("alice"), "new") && left > 5*time.Minute {
				t.Errorf("a changed row stays old for %v", left)
			}
		})
	}
}

func TestAHotFlagThatIsAbsentStaysAbsent(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name FROM user", "hotkey {}", `format { preset = "stoker" }`))
	w.withUsers()
	w.start()
	w.App.Del(t.Context(), key("alice"))
	w.says(0, "hot pin item:alice:banned item:maintenance item:alice")
	testenv.Eventually(t, "the hot key that has a row to be filled, in the same batch", func() bool { return w.get("alice") != absent })
	w.daemon.Stop()
	w.want("alice:banned", absent)
	w.want("maintenance", absent)
}

func TestNoMemberIsEverDropped(t *testing.T) {
	w := newWorld(t, products("follow {}", plain))
	w.cache(1, 20, asQueried)
	w.cache(1, 1, `{"id":ID,"name":"pID","avatar":null}`)
	w.cache(2, 2, `{"id":ID,"name":"pID","avatar":"a"}`)
	const lasting = `{"id":3,"name":"p3","avatar":"a"}`
	w.App.Set(t.Context(), key(3), lasting, 0)
	w.start()
	w.says(1, "refresh item:1 item:2 item:3", "3 held")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id <= 4")
	w.await(4, row(4, "new"))
	w.catchUp()
	w.want(1, absent)
	w.want(2, absent)
	w.want(3, lasting)
	w.awaitStatus("an entry may stay old", `the member "avatar"`, "item:3")
}

func TestAHashKeepsAFieldOfTheAppsOwn(t *testing.T) {
	w := newWorld(t, products(`shape = "hash"`, "follow {}"))
	w.App.HSet(t.Context(), key(1), "id", 1, "name", "p1", "views", 5)
	w.App.Expire(t.Context(), key(1), time.Hour)
	w.App.HSet(t.Context(), key(2), "id", 2, "name", "p2", "seen_by", "alice")
	w.start()
	w.DB.Do("UPDATE product SET name = 'new'")
	testenv.Eventually(t, "the new names", func() bool { return w.field(1, "name") == "new" && w.field(2, "name") == "new" })
	if w.field(1, "views") != "5" || w.field(2, "seen_by") != "alice" {
		t.Error("a field was dropped")
	}
}

// It runs on Redis 7.4 or Valkey 9 and later, as in `make test-recent-redis`. Older servers have no such TTLs, and
// there it shows that a hash is refreshed without asking for them.
func TestFieldsWithTTLsKeepThemOrTheirHashIsDeleted(t *testing.T) {
	w := newWorld(t, products(`shape = "hash"`, "follow {}", plain))
	for id := 1; id <= 3; id++ {
		w.App.HSet(t.Context(), key(id), "id", id, "name", fmt.Sprint("p", id))
	}
	err := w.App.HExpire(t.Context(), key(1), time.Hour, "id", "name").Err()
	timed := !redisconn.Refused(err)
	w.App.HExpire(t.Context(), key(2), time.Hour, "name")
	w.start()
	w.DB.Do("UPDATE product SET name = 'new'")
	w.catchUp()
	switch {
	case w.field(3, "name") != "new":
		t.Error("a hash with no such TTLs was not refreshed")
	case !timed:
	case w.get(1) != absent:
		t.Error("a hash whose fields all expire was not deleted")
	case w.App.HTTL(t.Context(), key(2), "name").Val()[0] <= 0:
		t.Error("a field has lost its TTL")
	}
}

func TestACountIsNotUndoneJustAfterItsRowChanges(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, stock FROM product", `shape = "value"`, "follow {}", plain)).withStock()
	w.cache(1, 3, "100")
	w.start()
	// One app counts in Redis, saves the count, and counts back. Another commits first, and then counts.
	w.App.Incr(t.Context(), key(1))
	w.DB.Do("UPDATE product SET stock = 101 WHERE id IN (1, 3)")
	w.DB.Do("UPDATE product SET stock = 102 WHERE id = 3")
	w.await(3, "102")
	w.App.Decr(t.Context(), key(1))
	for range 10 {
		w.DB.Do("UPDATE product SET stock = stock - 1 WHERE id = 2")
		w.App.Decr(t.Context(), key(2))
	}
	w.awaitLastRecheck()
	w.want(1, "100")
	w.want(2, "90")
}

func TestNumbersThatTheAppKeepsForGoodAreNotFilledToExpire(t *testing.T) {
	t.Parallel()
	for _, counters := range []string{"", `counters = ["stock"]`} {
		t.Run(counters, func(t *testing.T) {
			w := newWorld(t, keyspace("SELECT id, stock FROM product", `shape = "value"`, "prewarm {}", counters)).withStock()
			w.App.Set(t.Context(), key(1), 100, 0)
			w.start()
			if counters == "" {
				w.awaitStatus("a count would be lost if one expired", "20 held")
				w.want(20, absent)
				return
			}
			w.await(20, "100")
			if ttl := w.App.TTL(t.Context(), key(20)).Val(); ttl >= 0 {
				t.Errorf("the counter expires in %v", ttl)
			}
		})
	}
}
