package databases_test

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAChangeReachesAKeyThatLacksItsRowsPadding(t *testing.T) {
	w := onPostgres(t, deleting("plan:<id>", `table "plan" {}`)+deleting("pages:<id>:*", `table "plan" {}`),
		"CREATE TABLE plan (id char(6) PRIMARY KEY, name text)", "INSERT INTO plan VALUES ('ab', 'old'), ('abc', 'old')", "CREATE PUBLICATION stoker FOR TABLE plan")
	w.start()
	changed := []string{"plan:ab", "plan:ab    ", "pages:ab:1", "pages:ab    :1"}
	for _, key := range append(changed, "plan:abc") {
		w.set(key, "old")
	}
	w.DB.Do("UPDATE plan SET name = 'new' WHERE id = 'ab'")
	testenv.Eventually(t, "the keys to go", func() bool { return w.App.Exists(t.Context(), changed...).Val() == 0 })
	w.want("plan:abc", "old")
}
