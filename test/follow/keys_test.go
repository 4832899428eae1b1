package follow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestTheFirstStartTouchesNothing(t *testing.T) {
	w := newWorld(t, products("follow {}")+deleted("page"))
	w.cache(1)
	w.set("page:1", "old")
	w.DB.Do("UPDATE product SET name = 'new'")
	w.start().settle()
	w.want("product:1", row(1, "p1"))
	w.want("page:1", "old")
}

func TestDeleteTakesKeysOfAnyTypeAndOnlyThoseThatChanged(t *testing.T) {
	w := newWorld(t, deleted("product")).start()
	ctx := t.Context()
	w.set("product:1", "\x80\x05pickle")
	w.App.HSet(ctx, "product:2", "name", "p2")
	w.App.RPush(ctx, "product:3", "p3")
	w.cache(4)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id <= 3")
	w.catchUp()
	if left := w.App.Keys(ctx, "product:*").Val(); fmt.Sprint(left) != "[product:4]" {
		t.Errorf("the keys that are left are %q", left)
	}
}

func TestShardedTablesAndSingleKeysAreFollowed(t *testing.T) {
	w := newWorld(t, `
		keyspace "order" {
			key   = "order:<id>"
			ttl   = "1h"
			query = "SELECT id, name FROM orders_0 UNION ALL SELECT id, name FROM orders_1"
			follow {
				table "orders_*" {}
			}
		}
		keyspace "last" {
			key   = "last"
			ttl   = "1h"
			shape = "value"
			query = "SELECT MAX(id) FROM product"

			counters = []
			follow {}
		}`)
	w.DB.Do("CREATE TABLE orders_0 (id INT PRIMARY KEY, name VARCHAR(9))")
	w.DB.Do("CREATE TABLE orders_1 (name VARCHAR(9), id INT PRIMARY KEY)")
	w.start()
	for key, value := range map[string]string{"order:1": "NULL_OBJECT", "order:2": "NULL_OBJECT", "last": "10"} {
		w.set(key, value)
	}
	w.DB.Do("INSERT INTO orders_0 VALUES (2, 'even')")
	w.DB.Do("INSERT INTO orders_1 VALUES ('odd', 1)")
	w.DB.Do("INSERT INTO product VALUES (77, 'new')")
	w.catchUp()
	w.want("order:1", row(1, "odd"))
	w.want("order:2", row(2, "even"))
	w.want("last", "77")
	w.wantNoResync()
}

func TestANewTextIDPassesTheFilterWithNoPolling(t *testing.T) {
	w := newWorld(t, strings.Replace(products(exactFilter+"follow {}"), "id, name", "name AS id", 1)).start()
	w.awaitFilter()
	w.awaitJob(w.Keyspace, jobs.Bloom)
	before := w.queries.Load()
	w.DB.Do("INSERT INTO product VALUES (11, 'new')")
	w.settle()
	if answer := w.answer("product:new"); answer != filter.Maybe || w.queries.Load() != before {
		t.Errorf("the filter says %s, after %d queries", answer, w.queries.Load()-before)
	}
}

func TestANewRowReachesRedissonsFilter(t *testing.T) {
	w := newWorld(t, products("bloom {\nlayout = \"redisson\"\nname = \"shops\"\nexpected_insertions = 100000\n}\nfollow {}")).start()
	answer := func() filter.Answer {
		answers, err := redisson.New(w.App, w.Keyspace).Test(t.Context(), "product:-5")
		testenv.Must(t, err)
		return answers[0]
	}
	testenv.Eventually(t, "the filter to be created", func() bool { return answer() == filter.Absent })
	w.awaitJob(w.Keyspace, jobs.Bloom)
	w.DB.Do("INSERT INTO product VALUES (-5, 'below any floor')")
	w.catchUp()
	if answer() != filter.Maybe {
		t.Error("the filter refuses the new row")
	}
}

func TestARowThatChangesOftenCostsFewQueries(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	w.cache(1)
	before, changes, began := w.queries.Load(), 0, time.Now()
	for ; w.queries.Load() < before+8; changes++ {
		w.DB.Do("UPDATE product SET name = ? WHERE id = 1", fmt.Sprint(changes))
		if changes < 5 {
			w.await("product:1", row(1, fmt.Sprint(changes)))
		}
	}
	// After the first few there are four a second at most. A slow machine only spreads them further.
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("%d changes took 8 queries in %v", changes, took)
	}
	w.settle()
	w.want("product:1", row(1, fmt.Sprint(changes-1)))
}

func TestAnEntryWhoseRowCannotBeCachedIsDeleted(t *testing.T) {
	w := newWorld(t, strings.Replace(products("follow {}"), "id, name", "id, IF(name = 'huge', REPEAT('x', 5000000), name) AS name", 1)).start()
	w.cache(1)
	w.DB.Do("UPDATE product SET name = 'huge' WHERE id = 1")
	w.await("product:1", absent)
}

func TestABrokenQueryHoldsUpNoOtherKeyspaceAndLosesNoChange(t *testing.T) {
	w := newWorld(t, strings.Replace(products("follow {\ntable \"product\" {}\n}"), "FROM product", "FROM product JOIN gate", 1)+deleted("page"))
	w.DB.Do("CREATE TABLE gate SELECT 1 AS open")
	w.start()
	w.App.Set(t.Context(), "product:1", row(1, "p1"), 0) // which, having no TTL, has to wait
	w.cache(2)
	w.set("page:1", "old")
	w.DB.Do("RENAME TABLE gate TO away")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id IN (1, 2)")
	w.await("page:1", absent)
	w.await("product:2", absent)
	w.awaitLog("follow: failing")
	w.DB.Do("RENAME TABLE away TO gate")
	w.await("product:1", row(1, "new"))
}

func TestAHeldKeyspaceStillHasItsKeysDeleted(t *testing.T) {
	w := newWorld(t, products("audit {}\nfollow { action = \"delete\" }"))
	for id := 1; id <= 8; id++ {
		w.App.HSet(t.Context(), fmt.Sprint("product:", id), "name", "old")
	}
	w.start().awaitLog("the keyspace is held")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.catchUp()
	if w.App.Exists(t.Context(), "product:1").Val() != 0 || w.App.Exists(t.Context(), "product:2").Val() != 1 {
		t.Error("only the changed row's key should be gone")
	}
	w.DB.Do("TRUNCATE product")
	w.settle()
	if w.App.TTL(t.Context(), "product:2").Val() == -1 {
		t.Error("the resync left a key with no TTL")
	}
}

func TestAGeneratedColumnSpellsABinaryID(t *testing.T) {
	w := newWorld(t, strings.Replace(products("follow {}"), "SELECT id, name FROM product", "SELECT hex AS id, name FROM account", 1))
	w.DB.Do("CREATE TABLE account (id BINARY(2) PRIMARY KEY, name VARCHAR(9), hex VARCHAR(4) AS (LOWER(HEX(id))) STORED UNIQUE)")
	w.DB.Do("INSERT INTO account (id, name) VALUES (0xAB00, 'old')")
	w.start().set("product:ab00", `{"id":"ab00","name":"old"}`)
	w.DB.Do("UPDATE account SET name = 'new'")
	w.await("product:ab00", `{"id":"ab00","name":"new"}`)
	w.DB.Do("DELETE FROM account")
	w.await("product:ab00", absent)
	w.wantNoResync()
}

func TestAKeyWhoseIDChangesOnlyInCaseIsDeleted(t *testing.T) {
	w := newWorld(t, strings.Replace(products("follow {}"), "id, name", "name AS id, id AS number", 1)).start()
	w.set("product:p1", `{"id":"p1","number":1}`)
	w.DB.Do("UPDATE product SET name = 'P1', id = 11 WHERE id = 1")
	w.catchUp()
	if w.App.Exists(t.Context(), "product:p1").Val() > 0 {
		t.Errorf("the key holds %s", w.get("product:p1"))
	}
}
