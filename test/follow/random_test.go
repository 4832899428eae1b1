package follow_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/testenv"
)

var seed = flag.Uint64("seed", 1, "of the random changes")

const (
	joinedFrom = "(SELECT COUNT(*) FROM sku WHERE product_id = p.id) AS skus FROM product p JOIN category c ON c.id = p.category_id"
	joinedIDs  = 300
)

const joined = `
	keyspace "product" {
		key   = "product:<id>"
		ttl   = "1h"
		query = "SELECT p.id, p.name, c.name AS category, ` + joinedFrom + `"
		` + exactFilter + `
		follow {
			table "product" {}
			table "sku" { columns = ["product_id"] }
			table "category" { ids = "SELECT id FROM product WHERE category_id IN (<id>)" }
		}
	}`

// joinedRows returns what each key that has a row should hold.
func (w *world) joinedRows(where string, args ...any) (map[string]string, error) {
	var rows []struct {
		ID, Skus       int
		Name, Category string
	}
	err := w.DB.Select(&rows, "SELECT p.id, p.name, c.name AS category, "+joinedFrom+where, args...)
	values := map[string]string{}
	for _, r := range rows {
		values[fmt.Sprint("product:", r.ID)] = fmt.Sprintf(`{"id":%d,"name":%q,"category":%q,"skus":%d}`, r.ID, r.Name, r.Category, r.Skus)
	}
	return values, err
}

// readCarelessly caches a row some time after it has loaded it, with no lock and over whatever is there.
func (w *world) readCarelessly(ctx context.Context, id int, delay time.Duration) {
	key := fmt.Sprint("product:", id)
	// Stoker makes up for a SET that is less than 5 s late, and on a busy machine any may be later.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	values, err := w.joinedRows(" WHERE p.id = ?", id)
	value, found := values[key]
	if !found {
		value = "NULL_OBJECT"
	}
	if err == nil && loop.Sleep(ctx, delay) == nil {
		w.App.Set(ctx, key, value, time.Hour)
	}
}

func randomChange(r *rand.Rand) string {
	id, other, category, name := 1+r.IntN(joinedIDs), 1+r.IntN(joinedIDs), 1+r.IntN(20), r.IntN(1e6)
	changes := []string{
		fmt.Sprintf("INSERT IGNORE INTO product (id, name, category_id) VALUES (%d, 'n%d', %d)", id, name, category),
		fmt.Sprintf("REPLACE INTO product (id, name, category_id) VALUES (%d, 'n%d', %d)", id, name, category),
		fmt.Sprintf("UPDATE product SET name = 'n%d' WHERE id BETWEEN %d AND %d", name, id, id+r.IntN(3)),
		fmt.Sprintf("UPDATE product SET category_id = %d WHERE id = %d", category, id),
		fmt.Sprintf("UPDATE IGNORE product SET id = %d WHERE id = %d", other, id),
		fmt.Sprintf("DELETE FROM product WHERE id = %d", id),
		fmt.Sprintf("INSERT INTO sku (product_id) VALUES (%d), (%d)", id, other),
		fmt.Sprintf("UPDATE sku SET product_id = %d WHERE product_id = %d", other, id),
		fmt.Sprintf("DELETE FROM sku WHERE product_id = %d", id),
		fmt.Sprintf("REPLACE INTO category (id, name) VALUES (%d, 'c%d')", category, name),
		fmt.Sprintf("DELETE FROM category WHERE id = %d AND %d < 200000", category, name),
	}
	return changes[r.IntN(len(changes))]
}

// changeAtRandom runs transactions while careless readers are at work, which stop when it does.
func (w *world) changeAtRandom(r *rand.Rand, transactions int, between func(i int)) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	for range 8 {
		r := rand.New(rand.NewPCG(r.Uint64(), 0))
		readers.Go(func() {
			for ctx.Err() == nil {
				w.readCarelessly(ctx, 1+r.IntN(joinedIDs), time.Duration(r.IntN(100))*time.Millisecond)
			}
		})
	}
	for i := range transactions {
		tx, err := w.DB.Begin()
		testenv.Must(w.t, err)
		for range 1 + r.IntN(3) {
			_, err := tx.Exec(randomChange(r))
			testenv.Must(w.t, err)
		}
		if r.IntN(5) == 0 {
			testenv.Must(w.t, tx.Rollback())
		} else {
			testenv.Must(w.t, tx.Commit())
		}
		if i%10 == 0 { // so that some reader's SET is sure to be late
			id := 1 + r.IntN(joinedIDs)
			readers.Go(func() { w.readCarelessly(w.t.Context(), id, 300*time.Millisecond) })
		}
		between(i)
	}
}

func (w *world) wantEveryRow() {
	w.t.Helper()
	w.settle()
	w.awaitFilter()
	values, err := w.joinedRows("")
	testenv.Must(w.t, err)
	cached := 0
	for id := 1; id <= joinedIDs; id++ {
		key := fmt.Sprint("product:", id)
		want, exists := values[key]
		switch got := w.get(key); {
		case got == want:
			cached++
		case got != absent && (exists || got != "NULL_OBJECT"):
			w.t.Errorf("seed %d: %s holds %s, and its row is %q", *seed, key, got, want)
		}
		if exists && w.answer(key).Lacks() {
			w.t.Errorf("seed %d: the filter refuses %s", *seed, key)
		}
	}
	if cached == 0 {
		w.t.Error("no row is cached")
	}
}

// A resync would mend what the events got wrong, so the schema changes only in the second of three rounds.
func TestRandomChangesBesideCarelessReadersLeaveEveryEntryRight(t *testing.T) {
	w := newWorld(t, joined)
	w.DB.Do("ALTER TABLE product ADD category_id INT NOT NULL DEFAULT 1")
	w.DB.Do("CREATE TABLE category (id INT PRIMARY KEY, name VARCHAR(20))")
	w.DB.Do("INSERT INTO category SELECT id, name FROM product")
	w.DB.Do("CREATE TABLE sku (id INT AUTO_INCREMENT PRIMARY KEY, product_id BIGINT, KEY (product_id))")
	w.start()
	r := rand.New(rand.NewPCG(*seed, 0))

	w.changeAtRandom(r, 500, func(int) {})
	w.wantEveryRow()
	w.wantNoResync()

	w.changeAtRandom(r, 300, func(i int) {
		if i%50 == 25 {
			table := []string{"product", "sku", "category"}[r.IntN(3)]
			w.DB.Do([]string{fmt.Sprintf("ALTER TABLE %s ADD extra%d INT FIRST", table, i), "TRUNCATE sku"}[r.IntN(5)/4])
		}
	})
	w.wantEveryRow()

	resyncs := w.record().Resyncs
	w.changeAtRandom(r, 500, func(int) {})
	w.wantEveryRow()
	if now := w.record().Resyncs; resyncs == 0 || now != resyncs {
		t.Errorf("there were %d resyncs after the schema changes, and then %d", resyncs, now)
	}
}
