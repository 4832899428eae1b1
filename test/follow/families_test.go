package follow_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// family is a keyspace that deletes the keys of a pattern when the rig's table changes.
func family(label, pattern, settings string) string {
	return fmt.Sprintf("keyspace %q {\nkey = %q\n%s\nfollow {\naction = \"delete\"\ntable \"product\" {}\n}\n}\n", label, pattern, settings)
}

func (w *world) setAll(keys ...string) {
	for _, key := range keys {
		w.set(key, "old")
	}
}

func (w *world) keep(key, value string) {
	testenv.Must(w.t, w.App.Set(w.t.Context(), key, value, 0).Err())
}

func (w *world) awaitGone(keys ...string) {
	w.t.Helper()
	for _, key := range keys {
		testenv.Eventually(w.t, key+" to go", func() bool { return w.App.Exists(w.t.Context(), key).Val() == 0 })
	}
}

func (w *world) awaitMembers(by string, indexed int) {
	w.t.Helper()
	testenv.Eventually(w.t, fmt.Sprintf("%d members, found by %s", indexed, by), func() bool {
		f := w.record().Family
		return f != nil && f.By == by && f.Indexed == indexed
	})
}

// calls returns how often the first Redis has run a command.
func (w *world) calls(command string) string {
	info, err := redisconn.ReadInfo(w.t.Context(), w.Store.Node(w.Nodes[0].Addr), "commandstats")
	testenv.Must(w.t, err)
	return info.Part("cmdstat_"+command, "calls")
}

func TestAChangeDeletesItsFamilyAndNoOther(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		w := &world{t: t, Rig: testenv.On(t, topology, family("cards", "card:<id>:*", "")+family("lists", "productList::*", ""))}
		w.Products(10)
		w.setAll("card:1:en", "card:1:de:large", "card:10:en", "card:2:en", "card:1", "productList::1", "productListed") // for the scan to find
		w.start()
		w.setAll("card:1:fr", "card:001:fr", "productList::SimpleKey [1,2]") // and for the feed
		w.awaitMembers("index", 6)
		scans := w.calls("scan")

		w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
		w.awaitGone("card:1:en", "card:1:de:large", "card:1:fr", "card:001:fr", "productList::1", "productList::SimpleKey [1,2]")
		w.catchUp()
		w.setAll("card:1:slow-reader")
		w.awaitGone("card:1:slow-reader")
		w.awaitMembers("index", 2)
		for _, key := range []string{"card:10:en", "card:2:en", "card:1", "productListed"} {
			w.want(key, "old")
		}
		if now := w.calls("scan"); now != scans {
			t.Errorf("SCAN had been called %s times before the change, and %s after it", scans, now)
		}
		w.wantNoResync()
	})
}

func TestAMemberGoesWhateverItsKeyHolds(t *testing.T) {
	w := newWorld(t, family("lists", "list::*", "")+family("cards", "card:<id>:*", "")+family("pages", "page:*:<id>", ""))
	members := func(mark string) (keys []string) {
		for _, text := range []string{`a*b?[c]\`, "\xff\x00\n", strings.Repeat("name:tea,", 300), strings.Repeat("x", 65_000)} {
			keys = append(keys, "list::"+mark+text, "card:1:"+mark+text, "page:"+mark+text+":1")
		}
		return keys
	}
	w.setAll(members("scanned")...)
	w.start()
	w.setAll(members("heard")...)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitGone(append(members("scanned"), members("heard")...)...)
	w.awaitMembers("index", 0)
}

func TestAMemberWithNoTTLIsLeftAmongMembersThatHaveOne(t *testing.T) {
	w := newWorld(t, family("cards", "card:<id>:*", ""))
	w.keep("card:1:settings", `{"theme":"dark"}`)
	w.setAll("card:2:en") // in another family
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id <= 2")
	w.awaitGone("card:2:en")
	w.awaitLog("it has no TTL and others that fit the pattern have")

	w.stop()
	w.start() // with no member that has a TTL left
	w.setAll("card:3:en")
	w.DB.Do("UPDATE product SET name = 'newer' WHERE id <= 3")
	w.awaitGone("card:3:en")
	w.catchUp()
	w.want("card:1:settings", `{"theme":"dark"}`)

	if out := w.Run(0, "inspect", "card:1:settings").Stdout.String(); !testenv.HasAll(out, "card:1:*", "a change to its family leaves it", "counters = []") {
		t.Errorf("inspect says:\n%s", out)
	}
	w.setAll("card:4:en")
	if out := w.Run(0, "check").Stdout.String(); !testenv.HasAll(out, "which changes delete, such as card:4:en", "changes leave 1 of 2 sampled keys, such as card:1:settings") {
		t.Errorf("check says:\n%s", out)
	}
}

func TestWhereNoMemberHasATTLAllButPossibleCountersGo(t *testing.T) {
	w := newWorld(t, family("lists", "list::*", "")+family("copies", "copy::*", "counters = []"))
	for _, prefix := range []string{"list::", "copy::"} {
		w.keep(prefix+"page", "[1,2]")
		w.keep(prefix+"views", "42")
		testenv.Must(t, w.App.SAdd(t.Context(), prefix+"likes", "ann").Err())
		testenv.Must(t, w.App.PFAdd(t.Context(), prefix+"visitors", "ann").Err())
	}
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitGone("list::page", "copy::page", "copy::views", "copy::likes", "copy::visitors")
	w.awaitLog("it has no TTL and is a number or no string")
	if n := w.App.Exists(t.Context(), "list::views", "list::likes", "list::visitors").Val(); n != 3 {
		t.Errorf("%d of the three keys that may be counters are left", n)
	}
}

func TestMembersThatWereWrittenWhileTheFeedWasDownAreFound(t *testing.T) {
	w := newWorld(t, family("cards", "card:<id>:*", "")).start()
	_, err := w.App.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
		tx.ClientKillByFilter(t.Context(), "TYPE", "pubsub")
		return tx.Set(t.Context(), "card:1:unheard", "old", time.Hour).Err()
	})
	testenv.Must(t, err)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitGone("card:1:unheard")
	w.wantNoResync()
}

func TestWithoutTrackingFamiliesAreFoundByScanAndThatIsSaid(t *testing.T) {
	w := newWorld(t, family("cards", "card:<id>:*", ""))
	testenv.Must(t, w.App.Do(t.Context(), "ACL", "SETUSER", "default", "-client").Err())
	w.keep("card:1:settings", "{}")
	w.setAll("card:1:en", "card:2:en", "card:3:en")
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id <= 2")
	w.awaitGone("card:1:en", "card:2:en")
	w.awaitMembers("scan", 0)
	w.awaitLog("found by SCAN, which is slow")
	w.want("card:3:en", "old")
	w.want("card:1:settings", "{}")
}

func TestPastItsMemoryLimitTheIndexGivesWayToScans(t *testing.T) {
	w := newWorld(t, "scan {\nmax_index_mb = 1\nmax_duty = 1\n}\n"+family("cards", "card:<id>:*", "")).start()
	fill := "for i = 1, 1200 do redis.call('SET', 'card:2:' .. i .. ARGV[1], 'old', 'EX', 3600) end return 0"
	testenv.Must(t, w.App.Eval(t.Context(), fill, nil, strings.Repeat("x", 900)).Err())
	w.setAll("card:1:en")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitGone("card:1:en")
	w.awaitLog("their names take over 1 MB; raise scan.max_index_mb")
	w.awaitMembers("scan", 0)
}

func TestTheChangesToABusyFamilyAreMerged(t *testing.T) {
	w := newWorld(t, family("lists", "list::*", "")).start()
	w.awaitMembers("index", 0)
	// emptied changes the row over and over for a second, and counts how often the family went.
	emptied := func() (times int) {
		for began := time.Now(); time.Since(began) < time.Second; {
			w.DB.Do("UPDATE product SET name = UUID() WHERE id = 1")
			if w.App.SetNX(t.Context(), "list::all", "old", time.Hour).Val() {
				times++
			}
		}
		return times
	}
	testenv.Eventually(t, "a second with few misses", func() bool { return emptied() <= 12 }) // the first few changes go at once
	w.awaitGone("list::all")
}

func TestAStarThatAnEarlierReleaseFollowedStaysAStar(t *testing.T) {
	w := newWorld(t, family("perms", `perm:<id>:\*`, "")).start()
	w.stop()
	record := w.record()
	record.KnowsFamilies = false
	stored, _ := json.Marshal(record)
	w.keep("stoker:{perms}:follow", string(stored))
	w.setAll("perm:1:*", "perm:1:read")

	w.Configure(family("perms", "perm:<id>:*", ""))
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitGone("perm:1:*")
	w.catchUp()
	w.want("perm:1:read", "old")
	w.awaitLog("give the keyspace a new name")
	w.stop()

	w.Configure(family("permissions", "perm:<id>:*", ""))
	w.start()
	w.DB.Do("UPDATE product SET name = 'newer' WHERE id = 1")
	w.awaitGone("perm:1:read")
}

// JeecgBoot has the first two patterns. A code may hold the colon that sets them apart.
func TestOverlappingPatternsAreAllFollowed(t *testing.T) {
	w := newWorld(t, `
		keyspace "dict" {
			key = "dict::<code>"
			ttl = "1h"
			query = "SELECT code, title FROM dict"
			follow {}
		}
		keyspace "items" {
			key = "dict::<code>:<value>"
			ttl = "1h"
			query = "SELECT code, value, label FROM item"
			follow {}
		}`)
	w.DB.Do("CREATE TABLE dict (code VARCHAR(20) PRIMARY KEY, title VARCHAR(20))")
	w.DB.Do("CREATE TABLE item (code VARCHAR(20), value VARCHAR(20), label VARCHAR(20), PRIMARY KEY (code, value))")
	w.DB.Do("INSERT INTO dict VALUES ('sex', 'old'), ('a:b', 'old')")
	w.DB.Do("INSERT INTO item VALUES ('sex', 'f', 'old')")
	w.set("dict::sex", `{"code":"sex","title":"old"}`)
	w.set("dict::sex:f", `{"code":"sex","value":"f","label":"old"}`)
	w.set("dict::a:b", `{"code":"a:b","title":"old"}`)
	w.start()
	w.DB.Do("UPDATE dict SET title = 'new'")
	w.DB.Do("UPDATE item SET label = 'new'")
	w.await("dict::sex", `{"code":"sex","title":"new"}`)
	w.await("dict::sex:f", `{"code":"sex","value":"f","label":"new"}`)
	w.await("dict::a:b", absent)
}

func TestAResyncDeletesEveryMemberThatIsACopy(t *testing.T) {
	w := newWorld(t, family("lists", "list:*:<id>:*", ""))
	w.setAll("list:a:1:x", "list:a:b:2:c:d")
	w.keep("list:a:1:views", "7")
	w.start()
	w.DB.Do("TRUNCATE product")
	w.awaitGone("list:a:1:x", "list:a:b:2:c:d")
	w.awaitJob(w.Keyspace, jobs.Resync)
	w.want("list:a:1:views", "7")
}

func TestTheAuditOfAFamilyNamesTheMembersThatHaveNoRow(t *testing.T) {
	w := newWorld(t, family("cards", "card:<id>:*", "")+family("lists", "list::*", ""))
	w.setAll("card:1:en", "card:99:en", "card:99:de", "card:top:en", "list::1")
	w.keep("card:1:settings", "kept")
	w.keep("card:99:settings", "kept")
	if out := w.Run(0, "audit", "--all", "--repair").Stdout.String(); !testenv.HasAll(out, "2 with rows and 3 with none", "card:99:en") {
		t.Errorf("audit says:\n%s", out)
	}
	w.want("card:99:en", "old")
	w.want("card:99:settings", "kept")
	w.want("card:1:en", "old")
}
