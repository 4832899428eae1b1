package follow_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAKeyThatSpellsItsIDOtherwiseFollowsItsRowAndPassesTheFilter(t *testing.T) {
	w := newWorld(t, `
		keyspace "acct" {
			key = "acct:<id>"
			ttl = "1h"
			query = "SELECT id, name FROM acct"
			follow {}
			`+exactFilter+`
		}
		`+products("follow {}\n"+exactFilter)+deleted("gone"))
	w.DB.Do("CREATE TABLE acct (id VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY, name VARCHAR(20))")
	w.DB.Do("INSERT INTO acct VALUES ('U5', 'old'), ('ann', 'old'), ('bob', 'old')")
	const u5, ann, bob = `{"id":"U5","name":"old"}`, `{"id":"ann","name":"old"}`, `{"id":"bob","name":"old"}`
	for key, value := range map[string]string{"acct:U5": u5, "acct:u5": u5, "acct:Ann": ann, "acct:Bob": bob, "product:000004": row(4, "p4"), "gone:004": "old", "gone:0040": "old"} {
		w.set(key, value)
	}
	w.start()
	w.awaitFilter()
	w.set("acct:ANN", ann) // after the scan
	w.DB.Do("UPDATE acct SET name = 'new' WHERE id <> 'bob'")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 4")
	w.DB.Do("INSERT INTO acct VALUES ('Zoe', 'new')")
	w.await("acct:U5", `{"id":"U5","name":"new"}`)
	w.awaitGone("acct:u5", "acct:Ann", "acct:ANN", "product:000004", "gone:004")
	w.catchUp()
	w.want("acct:Bob", bob)
	w.want("gone:0040", "old")
	w.wantNoResync()

	if out := w.Run(0, "inspect", "acct:Bob").Stdout.String(); !strings.Contains(out, "follow deletes it") {
		t.Errorf("inspect says:\n%s", out)
	}
	out := w.Run(0, "bloom", "test", "acct:u5", "acct:ANN", "acct:zOE", "product:000004", "acct:Eve").Stdout.String()
	if strings.Count(out, "absent") != 1 || strings.Count(out, "maybe") < 3 {
		t.Errorf("only acct:Eve should be absent:\n%s", out)
	}
}

// In a large cache the scan outlasts the checks of the changes that were waiting in the log.
func TestAnotherSpellingThatIsFoundAfterItsChangeStillGoes(t *testing.T) {
	w := newWorld(t, products("follow {}")+deleted("gone"))
	w.cache(4)
	w.start()
	_, err := w.App.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
		tx.Do(t.Context(), "ACL", "SETUSER", "default", "-scan") // which holds the scan back
		tx.ClientKillByFilter(t.Context(), "TYPE", "pubsub")
		for _, key := range []string{"product:004", "gone:004", "gone:005"} {
			tx.Set(t.Context(), key, row(4, "p4"), time.Hour)
		}
		return nil
	})
	testenv.Must(t, err)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 4")
	w.settle()
	w.want("gone:004", row(4, "p4"))

	testenv.Must(t, w.App.Do(t.Context(), "ACL", "SETUSER", "default", "+scan").Err())
	w.awaitGone("product:004", "gone:004")
	w.want("gone:005", row(4, "p4"))
	w.wantNoResync()
}

func TestWhereCaseMattersAnotherSpellingKeepsItsOwnRow(t *testing.T) {
	w := newWorld(t, `
		keyspace "link" {
			key = "link:<id>"
			ttl = "1h"
			query = "SELECT id, url FROM link"
			follow {}
		}`)
	w.DB.Do("CREATE TABLE link (id VARCHAR(20) COLLATE utf8mb4_bin PRIMARY KEY, url VARCHAR(20))")
	w.DB.Do("INSERT INTO link VALUES ('Ab', 'one'), ('aB', 'two')")
	w.set("link:Ab", `{"id":"Ab","url":"one"}`)
	w.set("link:aB", `{"id":"aB","url":"two"}`)
	w.keep("link:ab", `{"theme":"dark"}`) // the app's key for something else
	w.start()
	w.DB.Do("UPDATE link SET url = 'new' WHERE id = 'Ab'")
	w.await("link:Ab", `{"id":"Ab","url":"new"}`)
	w.catchUp()
	w.want("link:aB", `{"id":"aB","url":"two"}`)
	w.want("link:ab", `{"theme":"dark"}`)
}
