package follow_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// semiSync has commits wait for a replica from when it is enabled, and returns the start of its settings' statements.
func (w *world) semiSync() (setting string) {
	setting = "SET GLOBAL rpl_semi_sync_master"
	if !w.mariaDB() {
		_, _ = w.DB.Exec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'") // unless it has been
		setting = "SET GLOBAL rpl_semi_sync_source"
	}
	w.DB.Do(setting + "_wait_point = AFTER_SYNC")
	w.DB.Do(setting + "_timeout = 600000")
	return setting
}

// stall has commits logged and sent, and then wait for a semi-synchronous replica that there is not.
func (w *world) stall(statement string) (release func()) {
	setting := w.semiSync()
	w.DB.Do(setting + "_enabled = ON")
	events, done := w.record().Events, make(chan error)
	go func() {
		_, err := w.DB.Exec(statement)
		done <- err
	}()
	testenv.Eventually(w.t, "the event to arrive", func() bool { return w.record().Events > events })
	return func() {
		w.DB.Do(setting + "_enabled = OFF")
		testenv.Must(w.t, <-done)
	}
}

func TestARowIsLoadedOnlyOnceItsCommitIsVisible(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, testenv.DatabaseOn(t, testenv.MySQL(t, gtids...)), products(stated))
	w.semiSync()
	w.start().cache(1)
	release := w.stall("UPDATE product SET name = 'new' WHERE id = 1")
	var name string
	if testenv.Must(t, w.DB.Get(&name, "SELECT name FROM product WHERE id = 1")); name != "p1" {
		t.Fatal("the commit is not stalled")
	}
	w.want("product:1", row(1, "p1")) // although the log has the new value, since a failover would lose it
	release()
	w.settle()
	w.want("product:1", row(1, "new"))
	w.wantNoResync()
}

func TestANewRowPassesTheFilterBeforeItsCommitIsVisible(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, testenv.DatabaseOn(t, testenv.MySQL(t, gtids...)), products(exactFilter+"follow {}")).start()
	w.awaitFilter()
	defer w.stall("INSERT INTO product VALUES (500, 'new')")()
	testenv.Eventually(t, "the key to be added", func() bool {
		return w.App.SIsMember(t.Context(), w.Keyspace.Label.Added(), "product:500").Val()
	})
}

func TestAKeyIsLookedAtAgainWhenItsLockIsReleased(t *testing.T) {
	w := newWorld(t, products("follow {}")+deleted("clock")).start()
	testenv.Must(t, w.App.Set(t.Context(), "product:1:updating", "the app's", time.Minute).Err())
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.settle("clock") // so the time of the rechecks has passed

	w.cache(1) // which the lock's holder loaded before the change
	w.App.Del(t.Context(), "product:1:updating")
	w.settle()
	w.want("product:1", row(1, "new"))
}

func TestALockThatIsNeverReleasedHoldsNothingUp(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	w.cache(1)
	testenv.Must(t, w.App.Set(t.Context(), "product:1:updating", "the app's", 0).Err())
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.settle()
	w.want("product:1", row(1, "new"))
	w.want("product:1:updating", "the app's")
}

func TestARefusedWriteIsTriedAgain(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	w.cache(1)
	const refusals = 6 // more than there are looks
	var loads atomic.Int64
	rewrite := func() { // other bytes for the same old row, as a promotion leaves
		if n := loads.Add(1); n <= refusals {
			w.set("product:1", row(1, "p1")+strings.Repeat(" ", int(n)))
		}
	}
	w.afterQuery.Store(&rewrite)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.settle()
	w.want("product:1", row(1, "new"))
}

func TestAMarkerGivesWayToItsRowAndARowToAMarker(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	w.cache(1, 2)
	w.set("product:11", "NULL_OBJECT")
	w.DB.Do("INSERT INTO product VALUES (11, 'new')")
	w.await("product:11", row(11, "new"))
	w.DB.Do("DELETE FROM product WHERE id = 1")
	w.await("product:1", "NULL_OBJECT")
	w.DB.Do("UPDATE product SET id = 12 WHERE id = 2") // which only the row's earlier image shows
	w.await("product:2", "NULL_OBJECT")
}

func TestAnAbsentKeyCostsNoQuery(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	before := w.queries.Load()
	w.DB.Do("UPDATE product SET name = 'new'")
	w.settle()
	w.want("product:1", absent)
	if r := w.record(); w.queries.Load() != before || r.Keys != 10 {
		t.Errorf("%d keys took %d queries", r.Keys, w.queries.Load()-before)
	}
}

func TestAnAbsentKeyIsFilledIfItIsHotOrToBeRestored(t *testing.T) {
	other := strings.ReplaceAll(products("restore = true\nfollow {}"), `"product`, `"restored`)
	w := newWorld(t, products("hotkey { promote = \"in_place\" }\nfollow {}")+other)
	testenv.Must(t, hotset.Pin(t.Context(), w.App, "product", []string{"product:11"}, time.Now().Add(time.Hour)))
	w.start()
	w.DB.Do("INSERT INTO product VALUES (11, 'hot'), (12, 'cold')")
	w.settle()
	w.want("product:11", row(11, "hot"))
	w.want("product:12", absent)
	w.want("restored:12", row(12, "cold"))
}

func TestNothingIsRestoredIntoARedisThatIsNearlyFull(t *testing.T) {
	w := newWorld(t, products("restore = true\nfollow {}")).start()
	w.cache(1)
	testenv.Must(t, w.App.SetRange(t.Context(), "ballast", 46<<20, "x").Err())
	info, err := redisconn.ReadInfo(t.Context(), w.Store.Node(w.Nodes[0].Addr), "memory")
	testenv.Must(t, err)
	testenv.Must(t, w.App.ConfigSet(t.Context(), "maxmemory", fmt.Sprint(info.Int("used_memory")/95*100)).Err())
	w.DB.Do("UPDATE product SET name = 'new'")
	w.awaitLog("nearly full")
	w.settle()
	w.want("product:1", row(1, "new"))
	w.want("product:2", absent)
}

// A late SET has to come between the first check and the last, so it is made by the first check's own query.
func TestAnOldRowThatIsSetAfterTheFirstLookIsReplaced(t *testing.T) {
	w := newWorld(t, products("follow {}")).start()
	w.cache(2)
	late := func() {
		w.afterQuery.Store(nil)
		w.cache(1)
	}
	w.afterQuery.Store(&late)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id IN (1, 2)")
	w.settle()
	w.want("product:1", row(1, "new"))
}

func TestLaterLooksCostNoQueryWhileTheBytesAreOurs(t *testing.T) {
	w := newWorld(t, products("follow {}"))
	w.start()
	w.cache(1)
	var loads atomic.Int64
	count := func() { loads.Add(1) }
	w.afterQuery.Store(&count)
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.settle()
	w.want("product:1", row(1, "new"))
	if loads.Load() >= 3 { // one may be the check of the ids for a hold
		t.Errorf("one change took %d queries", loads.Load())
	}
}

func TestAKeyIsDeletedAgainAfterTheFirstLook(t *testing.T) {
	w := newWorld(t, deleted("product")).start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.settle()
	// Once on arrival, once when the commit is visible, and at each recheck.
	if stats := w.App.Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_unlink:calls=4,") {
		t.Errorf("want 4 calls of UNLINK:\n%s", stats)
	}
}

func TestThePositionStaysBeforeAChangeThatIsNotSettled(t *testing.T) {
	w := newWorld(t, products("follow {}")+deleted("clock")).start()
	testenv.Must(t, w.App.Set(t.Context(), "product:1:updating", "the app's", time.Minute).Err())
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.settle("clock")
	w.stop()

	w.cache(1)
	w.App.Del(t.Context(), "product:1:updating")
	w.start()
	w.want("product:1", row(1, "new"))
	w.wantNoResync()
	if events := w.recordOf("clock").Events; events != 1 {
		t.Errorf("the keyspace that had settled took %d events", events)
	}
}

func TestTheFilterRefusesNothingWhileTheFollowerIsStuck(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, testenv.DatabaseOn(t, testenv.MySQL(t, gtids...)), products(exactFilter+"follow {}")).start()
	w.awaitFilter()
	release := w.stall("UPDATE product SET name = 'new' WHERE id = 1")
	testenv.Eventually(t, "the filter to stop refusing", func() bool { return w.answer("product:987654321") != filter.Absent })
	release()
	w.awaitFilter()
}
