package follow_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

const countViews = "UPDATE product SET views = views + 1"

func newWorldWithViews(t *testing.T, hcl string) *world {
	w := newWorld(t, hcl)
	w.DB.Do("ALTER TABLE product ADD views INT NOT NULL DEFAULT 0")
	return w
}

func TestAnUpdateOfAColumnThatIsNotCachedCostsNothing(t *testing.T) {
	watched := "keyspace \"card\" {\nkey = \"card:<id>\"\nfollow {\naction = \"delete\"\ntable \"product\" { watch = [\"name\"] }\n}\n}\n"
	w := newWorldWithViews(t, products(`follow { action = "delete" }`)+watched+deleted("page"))
	w.cache(1, 2)
	w.set("card:1", "a")
	w.set("page:1", "a")
	w.start()
	w.DB.Do(countViews)
	w.settle("product", "card") // so the position moves on
	w.want("product:1", row(1, "p1"))
	w.want("card:1", "a")
	w.await("page:1", absent)

	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.await("product:1", absent)
	w.await("card:1", absent)
}

func TestUpdatesThatWerePassedOverAreMadeUpForWhenTheAppCachesMore(t *testing.T) {
	w := newWorldWithViews(t, products("follow {}"))
	w.cache(1)
	w.start()
	w.DB.Do(countViews)
	w.catchUp()
	if n := w.record().Keys; n > 0 {
		t.Errorf("%d keys were checked", n)
	}

	for id := 1; id <= 10; id++ { // a deploy, and readers that were a moment too early
		w.set(fmt.Sprint("product:", id), fmt.Sprintf(`{"id":%d,"name":"p%[1]d","views":0}`, id))
	}
	testenv.Eventually(t, "a resync to cut the TTL", func() bool { return w.App.TTL(t.Context(), "product:1").Val() <= 5*time.Minute })
}
