package follow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const unlogged = "SET sql_log_bin = 0"

func TestWhatNamesNoKeysLeadsToAResync(t *testing.T) {
	t.Parallel()
	const update, insert = "UPDATE product SET name = 'new' WHERE id = 1", "INSERT INTO product (id, name) VALUES (-1, 'new')"
	for reason, change := range map[string]func(w *world){
		"logged as a statement": func(w *world) { w.DB.Session("SET binlog_format = STATEMENT", update, insert) },
		"TRUNCATE TABLE": func(w *world) {
			// A build that finds half the rows gone waits a minute for a second count, so none runs until they are back.
			builder := w.Keyspace.Label.Key("lease:bloom")
			testenv.Eventually(w.t, "the builder's lease", func() bool { return w.App.SetNX(w.t.Context(), builder, "test", time.Hour).Val() })
			defer w.App.Del(w.t.Context(), builder)
			w.DB.Session("TRUNCATE product", unlogged, insert, "INSERT INTO product VALUES (1, 'new'), (3, ''), (4, ''), (5, ''), (6, ''), (7, '')")
		},
		"ALTER TABLE": func(w *world) {
			w.DB.Session(unlogged, update, insert)
			w.DB.Do("ALTER TABLE product ADD extra INT FIRST")
		},
		"position was lost": func(w *world) {
			w.stop()
			w.DB.Session(update, insert)
			w.App.Del(w.t.Context(), w.Keyspace.Label.Key("follow"))
			w.start()
		},
		"tables to follow have changed": func(w *world) {
			w.stop()
			w.DB.Session(unlogged, update, insert)
			w.Configure(products(exactFilter + "follow {\ntable \"prod*\" {}\n}"))
			w.start()
		},
	} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t, products(exactFilter+"follow {}")).start()
			w.awaitFilter()
			w.cache(1)
			change(w)
			w.awaitLog(reason)
			if w.answer("product:-1") == filter.Absent {
				t.Error("the filter refuses a row that it may have missed")
			}
			w.settle()
			w.awaitFilter()
			w.want("product:1", row(1, "new"))
			w.want("product:2", absent)
			if w.answer("product:-1") != filter.Maybe {
				t.Error("the rebuilt filter lacks the new row")
			}
		})
	}
}

func TestAResyncSpreadsTheEndsOfKeysThatItWouldDelete(t *testing.T) {
	w := newWorld(t, deleted("product")).start()
	const keys = 200
	for id := range keys {
		w.DB.Do("INSERT IGNORE INTO product VALUES (?, 'old')", id)
	}
	w.settle()
	for id := range keys {
		w.App.Set(t.Context(), fmt.Sprint("product:", id), "old", time.Duration(id%2)*time.Hour)
	}
	w.set("another:1", "old")
	w.DB.Session("SET binlog_format = STATEMENT", "UPDATE product SET name = 'new'")
	w.settle()
	minutes := map[time.Duration]int{}
	for id := range keys {
		switch ttl := w.App.PTTL(t.Context(), fmt.Sprint("product:", id)).Val(); {
		case ttl == -1 || ttl > 5*time.Minute:
			t.Fatalf("a key has the TTL %v", ttl)
		case ttl > 0:
			minutes[ttl.Truncate(time.Minute)]++
		}
	}
	if len(minutes) < 4 || w.App.TTL(t.Context(), "another:1").Val() < 10*time.Minute {
		t.Errorf("the keys end in the minutes %v, or another's TTL was cut", minutes)
	}
}

func TestAResyncLeavesKeysThatNoChangeCouldName(t *testing.T) {
	w := newWorld(t, deleted("product")).start()
	w.App.RPush(t.Context(), "product:1:reviews", "good")
	w.App.Incr(t.Context(), "product:next_id")
	w.App.Set(t.Context(), "product:1", "old", 0)
	w.stop()
	w.DB.Do("DROP TABLE product") // and with it the type of its id
	w.start().settle()
	for key, kept := range map[string]bool{"product:1:reviews": true, "product:next_id": true, "product:1": false} {
		if ttl := w.App.PTTL(t.Context(), key).Val(); (ttl == -1) != kept {
			t.Errorf("%s has the TTL %v", key, ttl)
		}
	}
}

func TestAnImageWithoutTheColumnLeadsToAResyncAndLogsNoValue(t *testing.T) {
	w := newWorld(t, strings.Replace(products("follow {}"), "SELECT id, name FROM product", "SELECT parent AS id, name FROM child", 1))
	w.DB.Do("CREATE TABLE child (no INT PRIMARY KEY, parent INT UNIQUE, name VARCHAR(20))")
	w.DB.Do("INSERT INTO child VALUES (7, 1, 'p1')")
	w.start()
	w.cache(1)
	w.DB.Session("SET binlog_row_image = MINIMAL", "UPDATE child SET name = 'confidential'")
	w.awaitLog("binlog_row_image = FULL")
	w.await("product:1", row(1, "confidential"))
	if strings.Contains(w.Logs.String(), "confidential") {
		t.Error("a row's value was logged")
	}
}

func TestChangesToOtherTablesCostNothing(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	before := w.queries.Load()
	w.DB.Do("CREATE TABLE product_log (id INT PRIMARY KEY, product BIGINT, FOREIGN KEY (product) REFERENCES product (id))")
	w.DB.Do("INSERT INTO product_log SELECT id, id FROM product")
	w.DB.Do("CREATE INDEX by_name ON product (name)")
	w.DB.Do("TRUNCATE product_log")
	w.DB.Do("CREATE VIEW names AS SELECT name FROM product")
	w.DB.Do("CREATE FUNCTION one() RETURNS INT DETERMINISTIC RETURN 1")
	w.DB.Do("CREATE TABLE IF NOT EXISTS product (id INT)")
	w.settle()
	if r := w.record(); r.Events != 0 || w.queries.Load() != before {
		t.Errorf("they took %d events and %d queries", r.Events, w.queries.Load()-before)
	}
}
