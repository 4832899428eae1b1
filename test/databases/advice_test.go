package databases_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// draft returns the configuration that init prints.
func (w *world) draft(args ...string) string {
	drafted := testenv.Start(w.t, nil, append([]string{"init", "--redis", w.Nodes[0].Addr, "--dsn", w.DB.DSN}, args...)...)
	drafted.Wait()
	return drafted.Stdout.String()
}

func TestInitDraftsTimesThatTheAppCutsToMilliseconds(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := newWorld(t, db, items, "CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), at "+db.Either("DATETIME(6)", "timestamptz")+")")
		for id := 1; id <= 20; id++ {
			db.Do(fmt.Sprintf("INSERT INTO item VALUES (%[1]d, 'n%[1]d', '2020-01-01 08:00:00.%03[1]d789%[2]s')", id, db.Either("", "Z")))
			w.set(fmt.Sprint("item:", id), fmt.Sprintf(`{"id":%[1]d,"name":"n%[1]d","at":"2020-01-01T08:00:00.%03[1]dZ"}`, id))
		}
		if draft := w.draft(); !strings.Contains(draft, "entries are: 20 matching") {
			t.Errorf("init drafts:\n%s", draft)
		}
	})
}

func TestInitOffersPollingForValuesThatItCanOnlyDelete(t *testing.T) {
	w := onPostgres(t, items, "CREATE TABLE item (id int PRIMARY KEY, name text, modified_at timestamptz)", "INSERT INTO item VALUES (1, 'teapot', now())")
	w.set("item:1", "\x80\x04\x95teapot.")
	if draft := w.draft("--table", "item", "--key", "item:<id>"); !testenv.HasAll(draft, `action = "delete"`, `changed_at = "modified_at"`) {
		t.Errorf("init drafts:\n%s", draft)
	}
}

func TestTheSQLThatInitPrintsPublishesEveryPattern(t *testing.T) {
	for name, publication := range map[string]string{"none": "SELECT 1", "empty": "CREATE PUBLICATION stoker"} {
		t.Run(name, func(t *testing.T) {
			w := onPostgres(t, items, publication)
			for table, value := range map[string]string{"item": `{"id":%d,"name":"name %[1]d"}`, "shop": `{"id":%d,"name":"name %[1]d"}`, "brand": "\x80\x04\x95name %d."} {
				w.DB.Do("CREATE TABLE " + table + " (id int PRIMARY KEY, name text NOT NULL)")
				w.DB.Do("INSERT INTO " + table + " SELECT i, 'name ' || i FROM " + numbers(w.DB, 20))
				for id := 1; id <= 20; id++ {
					w.set(fmt.Sprint(table, ":", id), fmt.Sprintf(value, id))
				}
			}
			drafted := testenv.Start(t, nil, "init", "--redis", w.Nodes[0].Addr, "--dsn", w.DB.DSN)
			drafted.Wait()
			printed := regexp.MustCompile(`(CREATE|ALTER) PUBLICATION [^;]*;`)
			statements := printed.FindAllString(drafted.Stderr.String(), -1)
			if inDraft := printed.FindAllString(drafted.Stdout.String(), -1); !slices.Equal(inDraft, statements) {
				t.Errorf("the draft has %q, and the summary %q", inDraft, statements)
			}
			for _, statement := range statements {
				w.DB.Do(statement)
			}
			if draft := w.draft(); strings.Count(draft, "\n  follow {") != 3 || strings.Contains(draft, "PUBLICATION") {
				t.Errorf("after %q, init drafts:\n%s", statements, draft)
			}
		})
	}
}

func TestTheIndexThatCheckPrintsCanBeMadeOnAPartitionedTable(t *testing.T) {
	w := onPostgres(t, space("item:<id>", "SELECT id, name FROM item", polled),
		"CREATE TABLE item (id int PRIMARY KEY, name text, updated_at timestamptz) PARTITION BY RANGE (id)", "CREATE TABLE rest PARTITION OF item DEFAULT",
		"INSERT INTO item SELECT generate_series(1, 2000), 'old', now()", "ANALYZE item")
	w.cure("no index of the table", "each partition")
	w.wantNoProblem()
}

func TestARefusedLoginIsGivenAlone(t *testing.T) {
	t.Parallel()
	db := testenv.PostgresDatabase(t)
	db.DSN = strings.NewReplacer("postgres@", "nobody@", "sslmode=disable", "sslmode=prefer").Replace(db.DSN)
	if f := newWorld(t, db, items).finding(check.Problem, `"nobody" does not exist`, "correct the user"); strings.Contains(f.Text, "TLS") {
		t.Errorf("check says: %s", f.Text)
	}
}
