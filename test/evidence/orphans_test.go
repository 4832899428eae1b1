package evidence_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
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

func (w *world) awaitNextPass() {
	w.t.Helper()
	now := w.Store.Now()
	w.awaitProof("the next pass", func(p audit.Proof) bool { return p.Since.After(now) })
}

func TestAKeyspaceThatOnlyDeletesLosesTheEntriesWhoseRowsGoAndNothingElse(t *testing.T) {
	w := newWorld(t, onlyDeletes)
	w.cache(1, 20, serialized)
	w.cache(401, 420, serialized) // as drafts are, or an app's own "not found", or rows of another table
	w.set("next_id", "21")
	w.says(0, "audit --repair", "20 with rows and 20 with none (values cannot be compared)", "rowless item:4")

	w.start()
	w.awaitFirstPass()
	w.DB.Session("SET sql_log_bin = 0", "DELETE FROM product WHERE id = 2")
	w.await(2, absent)
	w.awaitStatus("all is well", "1 wrong in the last hour", "only the follower vouches for them", "a pass finds the entries whose rows have gone")
	w.awaitNextPass()
	w.set(2, "not found")
	w.awaitNextPass()
	w.want(2, "not found")
	w.want("next_id", "21")
	if n, ttl := w.entries(), w.App.TTL(t.Context(), key(3)).Val(); n != 40 || ttl < 50*time.Minute {
		t.Errorf("%d entries are left, and one that has a row has %s to live", n, ttl)
	}
}

func TestRowsAreLookedUpOnlyWhereAnIndexStartsWithTheirIDs(t *testing.T) {
	for indexes, said := range map[string]string{
		"PRIMARY KEY (sku, id)":           "an index that starts with it",
		"PRIMARY KEY (sku, id), KEY (id)": "1 with rows and 1 with none",
	} {
		t.Run(indexes, func(t *testing.T) {
			w := newWorld(t, strings.Replace(onlyDeletes, `table "product" {}`, `table "favourite" {}`, 1))
			w.DB.Do("CREATE TABLE favourite (sku INT, id INT, " + indexes + ")")
			w.DB.Do("INSERT INTO favourite SELECT id, 1 FROM product")
			w.cache(1, 2, serialized)
			w.says(0, "audit", said)
		})
	}
}

func TestAFieldWhoseRowGoesUnloggedIsDeletedAndNoOther(t *testing.T) {
	w := newWorld(t, strings.Replace(onlyDeletes, `key = "item:<id>"`, `key = "items"`+"\n"+`field = "<id>"`, 1))
	testenv.Must(t, w.App.HSet(t.Context(), "items", "1", serialized, `"2"`, serialized, "404", "not found", "version", "7").Err())
	w.start()
	w.awaitFirstPass()
	w.DB.Session("SET sql_log_bin = 0", "DELETE FROM product WHERE id = 2")
	w.awaitStatus("all is well", "1 wrong in the last hour", "only the follower vouches for them", "entries 3")
	w.awaitNextPass()
	if left := slices.Sorted(slices.Values(w.App.HKeys(t.Context(), "items").Val())); !slices.Equal(left, []string{"1", "404", "version"}) {
		t.Errorf("the hash has %q", left)
	}
}
