package follow_test

import (
	"fmt"
	"testing"
)

const stated = "format { mixed_forms = true }\nfollow {}"

func TestAChangeToPlainColumnsCostsNoQueryWhileItsKeyHoldsTheOldRow(t *testing.T) {
	w := newWorld(t, products(stated))
	w.cache(1)
	w.set("product:2", `{ "name": "p2", "id": 2 }`)
	w.start()
	// A change that is read just after the log's end was noted counts as late, and is loaded.
	for try := 0; ; try++ {
		before, name := w.queries.Load(), fmt.Sprint("new", try)
		w.DB.Do("UPDATE product SET name = ? WHERE id IN (1, 2, 3)", name)
		w.await("product:1", row(1, name))
		w.await("product:2", row(2, name))
		w.catchUp()
		if w.queries.Load() == before {
			break
		}
		if try == 5 {
			t.Fatal("each change cost a query")
		}
	}
	w.want("product:3", absent)
}

func TestAKeyThatHoldsAnotherValueThanTheOldRowGetsTheQuerys(t *testing.T) {
	w := newWorld(t, products(stated))
	w.cache(1, 2, 3)
	w.start()
	w.set("product:1", row(1, "older"))
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	for i := range 200 { // back and forth, which the comparison with the old row cannot tell from no change
		w.DB.Do("UPDATE product SET name = ? WHERE id = 2", []string{"other", "p2"}[i%2])
	}
	w.settle()
	w.want("product:1", row(1, "new"))
	w.want("product:2", row(2, "p2"))
	w.wantNoResync()
}
