package databases_test

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestPollingFindsATransactionThatWasOpenWhenItBegan(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		if db.Postgres { // where an open transaction holds up other tests
			db = testenv.PostgresDatabaseOn(t, testenv.Postgres(t, "wal_level=replica"))
		}
		w := newWorld(t, db, deleting("item:<id>", "changed_at = \"updated_at\"\ntable \"item\" {}"),
			"CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), updated_at "+db.Either("DATETIME(6)", "timestamptz")+")",
			"INSERT INTO item SELECT i, 'old', '2020-01-01' FROM "+numbers(db, 5))
		late := db.MustBegin()
		late.MustExec("UPDATE item SET name = 'late', updated_at = " + now + " WHERE id = 1")
		w.rename(2, "new", now)
		w.start()
		w.set("item:1", "old")
		testenv.Must(t, late.Commit())
		w.await("item:1", absent)
		w.wantKeys(1)
	})
}
