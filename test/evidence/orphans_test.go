package evidence_test

import (
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// onlyDeletes is a keyspace whose values Stoker cannot make.
const onlyDeletes = `scan { interval = "200ms" }
keyspace "item" {
  key = "item:<id>"
  follow {
    action = "delete"
    table "product" {}
  }
}`

const serialized = "\x80\x05\x95 product ID"

func TestAKeyspaceThatOnlyDeletesLosesTheEntriesWhoseRowsHaveGoneAndNothingElse(t *testing.T) {
	w := newWorld(t, onlyDeletes)
	w.cache(1, 20, serialized)
	kept := map[any]string{404: "null", 405: "17", "next_id": "21", "7:cart": "\x80\x05\x95 cart"}
	for id, value := range kept {
		w.set(id, value)
	}
	w.DB.Do("DELETE FROM product WHERE id = 1") // before anything follows the log
	w.says(1, "audit", "19 with rows (their values cannot be compared)", "1 orphaned", key(1))
	w.says(0, "audit --repair", "1 repaired")
	w.want(1, absent)

	w.start()
	w.awaitFirstPass()
	w.DB.Session("SET sql_log_bin = 0", "DELETE FROM product WHERE id = 2")
	w.await(2, absent)
	w.awaitStatus("all is well", "1 wrong in the last hour", "only the binlog vouches for them", "a pass finds the entries whose rows have gone")
	for id, value := range kept {
		w.want(id, value)
	}
	if ttl := w.App.TTL(t.Context(), key(3)).Val(); ttl < 50*time.Minute {
		t.Errorf("an entry that has a row is left %s", ttl)
	}
}

func TestAnAppsOwnWayToSayNoRowIsDeletedOnlyOnce(t *testing.T) {
	const notFound = "\x80\x05\x95 not found"
	w := newWorld(t, onlyDeletes)
	w.cache(1, 20, serialized)
	w.set(404, notFound)
	w.start()
	w.await(404, absent)
	w.set(404, notFound)
	now := w.Store.Now()
	w.awaitProof("the next pass", func(p audit.Proof) bool { return p.Since.After(now) })
	w.want(404, notFound)
}
