package evidence_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
)

func TestAnEmptyCacheIsFilledOnlyOnceAnEntryOfTheAppsHasMatched(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.says(1, "prewarm", "held", "unknown", `preset = "plain"`)
	w.says(1, "refresh item:1", "1 held")
	w.start()
	w.awaitStatus("item: its format is unknown", "waits until the format is stated or proven")
	if n := w.entries(); n > 0 {
		t.Fatalf("%d keys were filled", n)
	}

	w.cache(7, 7, asQueried)
	w.awaitEntries(20)
	w.awaitStatus("format proven: 1 of 1 sampled entry")
	w.says(0, "check", "format proven", `preset = "plain"`)
	w.says(0, "inspect item:3", "format proven")
}

func TestProofOutlastsAFlushAndARestartButNotAnotherQuery(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.cache(1, 1, asQueried)
	w.start()
	w.awaitEntries(20)
	testenv.Must(t, w.App.FlushAll(t.Context()).Err())
	w.awaitEntries(20)
	w.awaitEvidence(`"proven"`)
	w.daemon.Stop()

	for id := 1; id <= 20; id++ {
		w.App.Del(t.Context(), key(id))
	}
	w.says(0, "prewarm", "20 filled")
	w.Configure(keyspace("SELECT id, CONCAT(name) AS name FROM product", "prewarm {}"))
	w.says(1, "prewarm", "may all be Stoker's own")
}

func TestAnAppThatNamesItsMembersOtherwiseGetsNothingFilled(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name, 5 AS unit_price FROM product", "prewarm {}", "follow {}"))
	w.start()
	w.cache(1, 1, `{"id":ID,"name":"pID","unitPrice":5}`)
	w.awaitStatus("item: held", `the member "unitPrice"`)
	w.says(1, "check", "contradicted", `the member "unitPrice"`)
	w.says(1, "audit", "1 stale")
	if n := w.entries(); n != 1 {
		t.Errorf("there are %d entries", n)
	}
}

func TestStokersOwnEntriesProveNothing(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.says(0, "prewarm --force", "20 filled")
	w.says(0, "check", "unknown", "may all be Stoker's own")

	// An earlier release left only the record of its prewarm.
	w.App.Del(t.Context(), evidence.Key("item"))
	w.says(0, "check", "unknown", "may all be Stoker's own")
	w.cache(1, 1, asQueried)
	w.says(0, "check", "proven: 1 of 1")
}

func TestAQueryThatIsWrongForSomeRowsProvesNothingAndAFewOldEntriesDisproveNothing(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.cache(1, 8, asQueried)
	w.cache(9, 12, `{"id":ID,"name":"p***"}`)
	w.says(1, "prewarm", "unknown", "4 of 12 sampled entries differ", "in name")
	w.cache(9, 11, asQueried)
	w.says(0, "prewarm", "8 filled")
}

func TestARowUnlikeAnyThatTheAppHasCachedIsLeftToTheApp(t *testing.T) {
	w := newWorld(t, keyspace("SELECT * FROM product", "prewarm {}"))
	w.DB.Do("ALTER TABLE product ADD deleted INT DEFAULT 0, ADD note TEXT")
	w.DB.Do("UPDATE product SET deleted = id = 2, note = IF(id IN (3, 4), 'a', NULL)")
	w.cache(1, 1, `{"id":ID,"name":"pID","deleted":0,"note":null}`)
	w.start()
	w.daemon.Await("prewarm: done", "16 filled", "3 held")
	w.awaitStatus(`a row whose "deleted" is set`, `a row whose "note" is set`)

	w.cache(3, 3, `{"id":ID,"name":"pID","deleted":0,"note":"a"}`)
	w.await(4, `{"id":4,"name":"p4","deleted":0,"note":"a"}`)
	w.want(2, absent)
}

func TestARowThatGoesGetsAMarkerOnlyOnceTheAppHasWrittenOne(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name FROM product WHERE name <> 'deleted'", "follow {}"))
	w.cache(1, 3, asQueried)
	w.start()
	w.DB.Do("UPDATE product SET name = 'deleted' WHERE id = 1")
	w.await(1, absent)

	w.set(404, "NULL_OBJECT")
	w.awaitEvidence(`"markers":true`)
	w.DB.Do("UPDATE product SET name = 'deleted' WHERE id = 2")
	w.await(2, "NULL_OBJECT")
}

func TestAHotKeyIsWrappedOnlyOnceTheAppHasWrittenAnEnvelope(t *testing.T) {
	w := newWorld(t, products("hotkey {}"))
	w.cache(1, 3, asQueried)
	w.start()
	w.says(0, "hot pin item:1")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.awaitRenewal(1)
	w.want(1, row(1, "new"))

	w.set(5, `{"expire_time":4000000000,"value":`+row(5, "p5")+"}")
	w.awaitEvidence(`"envelopes":true`)
	w.set(1, row(1, "new"))
	testenv.Eventually(t, "the hot key to be wrapped", func() bool { return w.Entry(key(1)).Form == codec.Envelope })
}

func TestWritesAreListenedForOnlyOnceThereAreEnvelopes(t *testing.T) {
	w := newWorld(t, strings.Replace(products("prewarm {}"), `interval = "200ms"`, "", 1))
	listeners := func() int64 {
		clients, err := redisconn.ReadInfo(t.Context(), w.App, "clients")
		testenv.Must(t, err)
		return clients.Int("tracking_clients")
	}
	w.cache(1, 3, asQueried)
	w.start()
	w.awaitStatus("swept just now")
	if n := listeners(); n > 0 {
		t.Fatalf("%d connections listen", n)
	}
	w.set(5, `{"expire_time":4000000000,"value":`+row(5, "p5")+"}")
	testenv.Eventually(t, "the daemon to listen", func() bool { return listeners() == 1 })
}

func TestAGoClientThatReportsInStatesTheFormat(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.start()
	cache, err := client.New(w.App, client.Options{Keyspace: "item", Key: "item:<id>", TTL: time.Hour},
		func(context.Context, string) (map[string]any, error) { return nil, client.ErrNotFound })
	testenv.Must(t, err)
	defer cache.Close()
	testenv.Eventually(t, "the prewarm", func() bool {
		_, _ = cache.Get(t.Context(), "404")
		return w.get(20) == row(20, "p20")
	})
	w.awaitStatus("stated: by a Go client")
}

func TestDeletingShowsThatABulkUpdateWasAllThatWasWrong(t *testing.T) {
	w := newWorld(t, products("follow {}"))
	w.cache(1, 10, `{"id":ID,"name":"old"}`)
	w.start()
	w.awaitStatus("its format is unknown", "10 of 10 sampled entries differ")
	w.DB.Do("UPDATE product SET name = 'new'")
	w.awaitEntries(0)

	w.cache(1, 3, `{"id":ID,"name":"new"}`)
	w.awaitStatus("format proven")
	w.DB.Do("UPDATE product SET name = 'newer' WHERE id = 1")
	w.await(1, row(1, "newer"))
}

func TestAFillThatTheAppContradictsIsWithdrawn(t *testing.T) {
	t.Parallel()
	for name, app := range map[string]struct{ value, cause string }{
		"another member": {`{"id":ID,"name":"pID","avatar":"a"}`, `the member "avatar"`},
		"a masked value": {`{"id":ID,"name":"p***"}`, "the app writes other values than Stoker would"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, products("prewarm {}", plain))
			w.start()
			w.awaitEntries(20)
			w.awaitReview()
			w.cache(1, 6, app.value)
			w.awaitStatus("item: held", app.cause)
			w.awaitEntries(6)
			w.want(1, strings.ReplaceAll(app.value, "ID", "1"))

			w.daemon.Stop()
			w.says(1, "prewarm", "contradicted", app.cause)
		})
	}
}

// awaitReview returns once the daemon has compared the cache as it is with its rows. It shows that by learning of a
// kind of entry that is cached only now.
func (w *world) awaitReview() {
	w.t.Helper()
	w.App.Persist(w.t.Context(), key(1))
	testenv.Eventually(w.t, "a review", func() bool {
		return strings.Contains(w.App.Get(w.t.Context(), evidence.Key("item")).Val(), `"structure":"row","expires":false`)
	})
}

func TestAQueryThatIgnoresADeletionMarkProvesNothing(t *testing.T) {
	t.Parallel()
	for query, entries := range map[string]int{"SELECT id, name FROM product": 3, "SELECT id, name FROM product WHERE Deleted_At IS NULL": 19} {
		t.Run(query, func(t *testing.T) {
			w := newWorld(t, keyspace(query, "prewarm {}"))
			w.DB.Do("ALTER TABLE product ADD deleted_at DATETIME")
			w.DB.Do("UPDATE product SET deleted_at = NOW() WHERE id = 20")
			w.cache(1, 3, asQueried)
			if entries == 3 {
				w.says(1, "prewarm", `ignores the column "deleted_at"`)
			} else {
				w.says(0, "prewarm")
			}
			w.want(20, absent)
			if got := w.entries(); got != entries {
				t.Errorf("%d entries, want %d", got, entries)
			}
		})
	}
}

func TestAColumnThatComesToMarkDeletedRowsEndsTheProof(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.cache(1, 3, asQueried)
	w.start()
	w.awaitEntries(20)
	w.DB.Do("ALTER TABLE product ADD deleted_at DATETIME")
	w.App.FlushAll(t.Context())
	w.awaitStatus("its format is unknown", `ignores the column "deleted_at"`)
	w.want(20, absent)
}

func TestEachStatusNeedsProofOfItsOwn(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, IF(id <= 10, 'published', IF(id <= 15, 'draft', 'sold')) AS status FROM product", "prewarm {}"))
	w.cache(1, 1, `{"id":ID,"status":"published"}`)
	w.start()
	w.awaitStatus(`whose "status" is like this one's`, "leave them out with WHERE", "9 filled")
	w.awaitEntries(10)

	// The app's entry has just the bytes and the TTL that Stoker's would have.
	w.App.Set(t.Context(), key(20), `{"id":20,"status":"sold"}`, 12*time.Hour)
	w.awaitEntries(15)
	w.want(11, absent)
}

func TestAProofLapsesWhenTheAppsEntriesGoOnDiffering(t *testing.T) {
	w := newWorld(t, products("follow {}"))
	w.DB.Do("INSERT INTO product (id, name) SELECT seq, CONCAT('p', seq) FROM (SELECT 20 + ROW_NUMBER() OVER () AS seq FROM product a, product b) AS n")
	w.cache(1, 3, asQueried)
	w.start()
	w.awaitStatus("format proven")
	// No sample has seen these keys absent, as is the rule in a large cache.
	w.cache(101, 150, `{"id":ID,"name":"PID"}`)
	w.awaitStatus("its format is unknown", "50 of 53 sampled entries differ")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 101")
	w.await(101, absent)
}

func TestAFewKeysForOtherThingsDoNotHoldAKeyspaceOfUUIDs(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name FROM account", "prewarm {}"))
	w.DB.Do("CREATE TABLE account (id CHAR(36) PRIMARY KEY, name TEXT)")
	w.DB.Do("INSERT INTO account SELECT CONCAT('00000000-0000-4000-8000-', LPAD(id, 12, '0')), name FROM product")
	const first = "00000000-0000-4000-8000-000000000001"
	w.set(first, `{"id":"`+first+`","name":"p1"}`)
	for _, word := range []string{"count", "online", "leaderboard", "signups", "settings"} {
		w.set(word, `{"id":"`+word+`"}`)
	}
	w.says(0, "prewarm", "19 filled")
}

func TestADoubtOutlastsTheEntriesThatRaisedIt(t *testing.T) {
	w := newWorld(t, products("prewarm {}"))
	w.cache(1, 6, asQueried)
	w.cache(7, 9, `{"id":ID,"name":"p***"}`)
	w.start()
	w.awaitEvidence(`"doubt"`)
	w.App.Del(t.Context(), key(7), key(8), key(9))
	w.says(1, "prewarm", "earlier entries differed", "item:7")
	w.awaitStatus("earlier entries differed")
	w.want(20, absent)

	w.cache(7, 7, asQueried) // so it was only old
	w.awaitEntries(20)
}

func TestTheMembersOfADocumentNeedProofAsColumnsDo(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, JSON_OBJECT('id', id, 'owner', JSON_OBJECT('phone', IF(id > 10, name, NULL))) AS doc FROM product",
		`shape = "value"`, "json = true", "prewarm {}"))
	w.set(1, `{"id":1,"owner":{"phone":null}}`)
	w.start()
	w.awaitStatus(`whose "phone" is set`, "9 filled")
	w.want(20, absent)
}

func TestWhatTheAppCachesAfterAChangeIsNotWrittenOverUnseen(t *testing.T) {
	w := newWorld(t, products("follow {}"))
	w.cache(1, 3, asQueried)
	w.start()
	w.awaitStatus("format proven")
	w.DB.Do("UPDATE product SET name = 'secret' WHERE id IN (11, 12)")
	w.catchUp()
	testenv.Eventually(t, "the app's masking to be seen", func() bool {
		for _, id := range []int{11, 12} {
			if w.App.SetNX(t.Context(), key(id), row(id, "s***"), time.Hour); w.get(id) == row(id, "secret") {
				t.Fatalf("%s was unmasked", key(id))
			}
		}
		return strings.Contains(w.App.Get(t.Context(), evidence.Key("item")).Val(), "contradicted")
	})
}

func TestAnotherStyleOrZoneContradictsAStatement(t *testing.T) {
	t.Parallel()
	for cached, cause := range map[string]string{
		`1893484800000`:               "is a number, and Stoker would write a time with an offset",
		`"2030-01-01T08:00:00"`:       "is a time with a T and no offset",
		`"2030-01-01T08:00:00+08:00"`: "off by the hours between two zones",
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t, keyspace("SELECT id, TIMESTAMP '2030-01-01 08:00:00' AS at FROM product", "format {\npreset = \"plain\"\ntime_zone = \"UTC\"\n}"))
			w.cache(1, 6, `{"id":ID,"at":`+cached+"}")
			w.says(1, "prewarm item", "contradicted", cause)
			w.want(20, absent)
		})
	}
}

func TestTheAppsOwnMarkersAreNoProblemUnlessTheirRowsExist(t *testing.T) {
	w := newWorld(t, products())
	w.cache(1, 3, asQueried)
	w.cache(401, 406, "*")
	w.says(0, "audit", "9 matching")
	w.start()
	w.awaitStatus("format proven", "6 null markers")

	w.DB.Do("INSERT INTO product (id, name) SELECT 400 + id, name FROM product WHERE id <= 6")
	w.says(1, "prewarm item", "the app says that it has no row", "the app's WHERE")
}

func TestWhatStokerHadToWriteProvesNoNewKind(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name AS status FROM product"))
	w.DB.Do("UPDATE product SET name = IF(id <= 10, 'published', 'draft')")
	w.cache(1, 3, `{"id":ID,"status":"published"}`)
	w.says(0, "prewarm item", "7 filled")
	w.DB.Do("UPDATE product SET name = 'draft' WHERE id = 1")
	w.says(0, "refresh item:1", "1 refreshed")
	w.says(0, "prewarm item", "11 held")
	w.want(20, absent)
}
