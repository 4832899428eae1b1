//go:build soak

package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// commit changes rows as a script would, and tells nobody.
func (a *app) commit(db writer, r *rand.Rand) error {
	id, name := anyID(r), newName(r)
	switch kind := r.IntN(10); {
	case kind == 0 && !a.permanent:
		return db.exec("DELETE FROM "+a.name+" WHERE id = ?", id)
	case kind == 1:
		return db.exec(db.update(a.name, "name = ?", "id BETWEEN ? AND ?"), name, id, id+4)
	case kind == 2:
		return a.rollBack(db, id, name, upTo(r, 200*time.Millisecond))
	case kind == 3:
		return a.changeAndBack(db, id, name, upTo(r, 200*time.Millisecond))
	default:
		return a.write(db, id, name)
	}
}

// rollBack gives a row a name that nobody may ever see.
func (a *app) rollBack(db writer, id int, name string, after time.Duration) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	_, err = tx.Exec(db.update(a.name, "name = ?", "id = ?"), name, id)
	time.Sleep(after)
	return errors.Join(err, tx.Rollback())
}

// changeAndBack commits a name and then the one before it, so that the row looks as if it had never changed.
func (a *app) changeAndBack(db writer, id int, name string, after time.Duration) error {
	var before string
	if err := db.Get(&before, db.Rebind("SELECT name FROM "+a.name+" WHERE id = ?"), id); err != nil {
		return err
	}
	swap := db.update(a.name, "name = ?", "id = ? AND name = ?")
	err := db.exec(swap, name, id, before)
	time.Sleep(after)
	return errors.Join(err, db.exec(swap, before, id, name))
}

// changeOpaque makes some entries wrong in a way that only the feed can find. The storm does not show that it does, if
// each fault has brought a resync.
func (w *world) changeOpaque() {
	r := w.random("opaque writes")
	for _, a := range apps {
		for i := 0; i < 5 && a.opaque; i++ {
			id, name := anyID(r), newName(r)
			testenv.Must(w.t, a.cache(w, id, "old"))
			testenv.Must(w.t, a.write(w.logged, id, name))
		}
	}
}

// changeUnlogged makes some entries wrong in a way that only the audit can find.
func (w *world) changeUnlogged() {
	r := w.random("unlogged writes")
	for _, a := range apps {
		for i := 0; i < 5 && !a.opaque; i++ {
			id, name := anyID(r), newName(r)
			testenv.Must(w.t, a.write(*w.unlogged, id, name))
		}
	}
}

// migration is run on a table $t. $new stands for a name that has not been used.
type migration struct {
	statements  []string
	changesRows bool // with no write that polling could see
}

var mysqlMigrations = []migration{
	{statements: []string{"ALTER TABLE $t ADD COLUMN $new INT FIRST", "ALTER TABLE $t DROP COLUMN $new"}},
	{statements: []string{"CREATE INDEX $new ON $t (views)", "DROP INDEX $new ON $t"}},
	{statements: []string{"ALTER TABLE $t MODIFY name VARCHAR(60) NOT NULL", "ALTER TABLE $t MODIFY name VARCHAR(40) NOT NULL"}},
	{changesRows: true, statements: []string{ // as an online schema change does, but with some other rows
		"CREATE TABLE $new LIKE $t",
		"INSERT INTO $new (id, name, views) SELECT id, IF(id % 20 = 0, '$new', name), views FROM $t",
		"RENAME TABLE $t TO $new_old, $new TO $t",
		"DROP TABLE $new_old",
	}},
}

// Statements that are sent together are one transaction.
var postgresMigrations = []migration{
	{statements: []string{"ALTER TABLE $t ADD COLUMN $new INT", "ALTER TABLE $t DROP COLUMN $new"}},
	{statements: []string{"CREATE INDEX CONCURRENTLY $new ON $t (views)", "DROP INDEX $new"}},
	{changesRows: true, statements: []string{"ALTER TABLE $t ALTER name TYPE VARCHAR(40) USING CASE id % 20 WHEN 1 THEN '$new' ELSE name END"}},
	{changesRows: true, statements: []string{
		"CREATE TABLE $new (LIKE $t INCLUDING ALL)",
		"INSERT INTO $new (id, name, views) SELECT id, CASE id % 20 WHEN 0 THEN '$new' ELSE name END, views FROM $t",
		"ALTER TABLE $t RENAME TO $new_old; ALTER TABLE $new RENAME TO $t; $publish",
		"DROP TABLE $new_old",
	}},
	{changesRows: true, statements: []string{"$unpublish; UPDATE $t SET name = '$new' WHERE id % 20 = 2; $publish"}},
}

func (w *world) alter(r *rand.Rand) error {
	migrations := mysqlMigrations
	if w.feed.postgres {
		migrations = postgresMigrations
	}
	a, name, m := anyOf(r, apps), newName(r), anyOf(r, migrations)
	publish, unpublish := "ALTER PUBLICATION stoker ADD TABLE "+a.name, "ALTER PUBLICATION stoker DROP TABLE "+a.name
	if w.feed.polls {
		publish, unpublish = "", ""
	}
	if w.feed.polls && m.changesRows && a.opaque { // which neither polling nor the audit could find
		m = migrations[0]
	}
	names := strings.NewReplacer("$t", a.name, "$new", name, "$publish", publish, "$unpublish", unpublish)
	for _, statement := range m.statements {
		if _, err := w.DB.Exec(names.Replace(statement)); err != nil {
			return err
		}
	}
	return nil
}

// fault is something that happens to a server, or to one of the daemons, and is over when it returns.
type fault struct {
	name   string
	happen func(w *world, daemon int, lasting time.Duration)
}

var faults = []fault{
	{"a daemon is killed", func(w *world, i int, lasting time.Duration) {
		w.daemons[i].Signal(syscall.SIGKILL)
		w.daemons[i].Wait()
		time.Sleep(lasting / 4)
		w.daemons[i] = w.Start("run")
	}},
	{"a daemon is frozen", func(w *world, i int, lasting time.Duration) {
		w.daemons[i].Signal(syscall.SIGSTOP)
		time.Sleep(lasting)
		w.daemons[i].Signal(syscall.SIGCONT)
	}},
	{"the database restarts", func(w *world, _ int, _ time.Duration) { testenv.RestartCleanly(w.t, w.server) }},
	{"the database crashes", func(w *world, _ int, _ time.Duration) { testenv.Must(w.t, w.server.Restart()) }},
	{"Redis crashes", func(w *world, _ int, lasting time.Duration) {
		w.Nodes[0].Kill()
		time.Sleep(lasting / 4)
		testenv.Must(w.t, w.Nodes[0].Restart())
	}},
	{"the database's connections are killed", func(w *world, _ int, _ time.Duration) {
		var ids []int
		testenv.Eventually(w.t, "the database's connections", func() bool {
			return w.DB.Select(&ids, w.DB.Either(
				"SELECT id FROM information_schema.processlist WHERE user = 'root'",
				"SELECT pid FROM pg_stat_activity WHERE datname = current_database()")) == nil
		})
		for _, id := range ids {
			_, _ = w.DB.Exec(fmt.Sprintf(w.DB.Either("KILL %d", "SELECT pg_terminate_backend(%d)"), id)) // it may have ended, or be this one
		}
	}},
	{"Redis's connections are killed", func(w *world, _ int, _ time.Duration) {
		for _, kind := range []string{"pubsub", "normal"} {
			testenv.Eventually(w.t, "CLIENT KILL", func() bool { return w.App.ClientKillByFilter(w.ctx, "TYPE", kind).Err() == nil })
		}
	}},
}

var promotion = fault{"a standby that lacks the last commits is promoted", func(w *world, _ int, lasting time.Duration) {
	server := w.server.(*servers.Postgres)
	standby, err := server.StartStandby()
	testenv.Must(w.t, err)
	standby.Kill()
	time.Sleep(lasting / 8)
	testenv.Must(w.t, server.ReplaceWith(standby))
	time.Sleep(lasting / 8)
	testenv.Must(w.t, server.Promote())
}}

// suffer causes the next fault. They come in random order, each once before any comes again.
func (w *world) suffer(r *rand.Rand) {
	for _, d := range w.daemons {
		if d.Ended() {
			w.t.Fatalf("a daemon ended by itself, with code %d", d.Wait())
		}
	}
	if len(w.faults) == 0 {
		w.faults = slices.Clone(faults)
		if w.feed.postgres {
			w.faults = append(w.faults, promotion)
		}
	}
	i := r.IntN(len(w.faults))
	f := w.faults[i]
	w.faults = slices.Delete(w.faults, i, i+1)
	w.logf("%s", f.name)
	f.happen(w, r.IntN(len(w.daemons)), upTo(r, 15*time.Second)) // a lease lasts 10 s
}
