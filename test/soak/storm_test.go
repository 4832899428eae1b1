//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// commit changes rows as a script would, and tells nobody.
func (a *app) commit(db *sqlx.DB, r *rand.Rand) (err error) {
	id, name := anyID(r), newName(r)
	switch kind := r.IntN(10); {
	case kind == 0 && !a.permanent:
		_, err = db.Exec("DELETE FROM "+a.name+" WHERE id = ?", id)
	case kind == 1:
		_, err = db.Exec("UPDATE "+a.name+" SET name = ? WHERE id BETWEEN ? AND ?", name, id, id+4)
	default:
		err = a.write(db, id, name)
	}
	return err
}

// changeUnlogged makes some entries wrong in a way that only the audit can find.
func (w *world) changeUnlogged() {
	r := w.random("unlogged writes")
	for _, a := range apps {
		for i := 0; i < 5 && !a.opaque; i++ {
			id, name := anyID(r), newName(r)
			testenv.Must(w.t, a.write(w.unlogged, id, name))
		}
	}
}

// migrations are run on a table $t. $new stands for a name that has not been used.
var migrations = [][]string{
	{"ALTER TABLE $t ADD COLUMN $new INT FIRST", "ALTER TABLE $t DROP COLUMN $new"},
	{"CREATE INDEX $new ON $t (views)", "DROP INDEX $new ON $t"},
	{"ALTER TABLE $t MODIFY name VARCHAR(60) NOT NULL", "ALTER TABLE $t MODIFY name VARCHAR(40) NOT NULL"},
	{ // as an online schema change does, but with some other rows
		"CREATE TABLE $new LIKE $t",
		"INSERT INTO $new (id, name, views) SELECT id, IF(id % 20 = 0, '$new', name), views FROM $t",
		"RENAME TABLE $t TO $new_old, $new TO $t",
		"DROP TABLE $new_old",
	},
}

func (w *world) alter(r *rand.Rand) error {
	names := strings.NewReplacer("$t", apps[r.IntN(len(apps))].name, "$new", newName(r))
	for _, statement := range migrations[r.IntN(len(migrations))] {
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
	{"MySQL restarts", func(w *world, _ int, _ time.Duration) { testenv.RestartCleanly(w.t, w.mysql) }},
	{"MySQL crashes", func(w *world, _ int, _ time.Duration) { testenv.Must(w.t, w.mysql.Restart()) }},
	{"Redis crashes", func(w *world, _ int, lasting time.Duration) {
		w.Nodes[0].Kill()
		time.Sleep(lasting / 4)
		testenv.Must(w.t, w.Nodes[0].Restart())
	}},
	{"MySQL's connections are killed", func(w *world, _ int, _ time.Duration) {
		var ids []int
		testenv.Eventually(w.t, "MySQL's connections", func() bool {
			return w.DB.Select(&ids, "SELECT id FROM information_schema.processlist WHERE user = 'root'") == nil
		})
		for _, id := range ids {
			_, _ = w.DB.Exec(fmt.Sprint("KILL ", id)) // it may have ended, or be this one
		}
	}},
	{"Redis's connections are killed", func(w *world, _ int, _ time.Duration) {
		for _, kind := range []string{"pubsub", "normal"} {
			testenv.Eventually(w.t, "CLIENT KILL", func() bool { return w.App.ClientKillByFilter(w.ctx, "TYPE", kind).Err() == nil })
		}
	}},
}

// suffer causes the next fault. They come in random order, each once before any comes again.
func (w *world) suffer(r *rand.Rand) {
	for _, d := range w.daemons {
		if d.Ended() {
			w.t.Fatalf("a daemon ended by itself, with code %d", d.Wait())
		}
	}
	if len(w.faults) == 0 {
		w.faults = slices.Clone(faults)
	}
	i := r.IntN(len(w.faults))
	f := w.faults[i]
	w.faults = slices.Delete(w.faults, i, i+1)
	w.logf("%s", f.name)
	f.happen(w, r.IntN(len(w.daemons)), upTo(r, 15*time.Second)) // a lease lasts 10 s
}
