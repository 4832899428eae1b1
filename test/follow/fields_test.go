package follow_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func (w *world) setFields(key string, fields ...string) {
	for _, field := range fields {
		testenv.Must(w.t, w.App.HSet(w.t.Context(), key, field, "old").Err())
	}
}

func (w *world) awaitFields(key string, want ...string) {
	w.t.Helper()
	testenv.Eventually(w.t, key+" to have just "+strings.Join(want, ", "), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(w.App.HKeys(w.t.Context(), key).Val())), want)
	})
}

func TestAChangeDeletesItsFieldAndNoOther(t *testing.T) {
	t.Parallel()
	w := &world{t: t, Rig: testenv.On(t, redisconn.Cluster, family("all", "products", `field = "<id>"`)+
		family("each", "product:<id>", `field = "card"`)+family("both", "named:<name>:map", `field = "p<id>"`))}
	w.Products(10)
	w.DB.Do("UPDATE product SET name = 'a field b' WHERE id = 1")
	w.setFields("products", "1", `"1"`, `["java.lang.Long",1]`, "10", "2")
	w.setFields("product:1", "card", "views")
	w.setFields("named:a field b:map", "p1", "p2")
	w.set("product:3", "no hash")
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id IN (1, 3)")
	w.awaitFields("products", "10", "2")
	w.awaitFields("product:1", "views")
	w.awaitFields("named:a field b:map", "p2")
	w.catchUp()
	w.want("product:3", "no hash")
	w.setFields("products", "1") // by a slow reader
	w.awaitFields("products", "10", "2")
	w.wantNoResync()
}

func TestTheCommandsAndAResyncKnowFields(t *testing.T) {
	w := newWorld(t, family("all", "products", `field = "<id>"`))
	w.setFields("products", `"1"`, "2", "99", "version")
	for _, tc := range []struct {
		code       int
		args, want []string
	}{
		{0, []string{"check"}, []string{"the pattern fits 4 of 4 sampled fields of products"}},
		{0, []string{"inspect", "products field 1"}, []string{"follow deletes it when its row next changes"}},
		{0, []string{"audit", "--all", "--repair"}, []string{"2 with rows and 1 with none", "products field 99"}},
	} {
		if out := w.Run(tc.code, tc.args...).Stdout.String(); !testenv.HasAll(out, tc.want...) {
			t.Errorf("%s says:\n%s", tc.args, out)
		}
	}
	w.awaitFields("products", `"1"`, "2", "99", "version")
	w.start()
	w.DB.Do("ALTER TABLE product MODIFY name VARCHAR(300) NOT NULL")
	w.awaitFields("products", "version")
}
