package databases_test

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestTheStreamNeverStandsInForASynchronousStandby(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testenv.PostgresDatabaseOn(t, testenv.Postgres(t, "synchronous_commit=local")), items, itemsSchema...)
	waitFor := func(standbys string) {
		w.DB.Do("ALTER SYSTEM SET synchronous_standby_names = '" + standbys + "'")
		w.DB.Do("SELECT pg_reload_conf()")
	}
	w.start()
	waitFor("ANY 1 (*)")
	w.daemon.Await("commits would wait for Stoker")
	testenv.Eventually(t, "the stream to end", func() bool { return w.slots() == 0 })
	w.finding(check.Problem, "synchronous_standby_names", "by their own names")

	waitFor("standby")
	w.catchUp()
	w.wantNoProblem()
}

func TestAForgottenTransactionDoesNotHaveTheSlotFillTheDisk(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testenv.PostgresDatabaseOn(t, testenv.Postgres(t, "max_wal_size=8MB", "min_wal_size=8MB")), items, itemsSchema...)
	w.set("item:1", item(1, "old"))
	w.start()
	open := w.DB.MustBegin()
	open.MustExec("UPDATE item SET name = 'new' WHERE id = 1")
	for range 12 { // files of 4 MB
		w.DB.Do("UPDATE item SET name = name WHERE id = 2")
		w.DB.Do("SELECT pg_switch_wal()")
	}
	w.daemon.Await("four times max_wal_size")
	testenv.Eventually(t, "the log to be let go", func() (free bool) {
		return w.DB.Get(&free, "SELECT count(*) = 0 FROM pg_replication_slots WHERE pg_current_wal_lsn() - restart_lsn > 16e6") == nil && free
	})
	testenv.Must(t, open.Commit())
	testenv.Eventually(t, "the old row to go", func() bool { return w.get("item:1") != item(1, "old") })
}
