package databases_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestEveryKindOfKeyIsPrewarmedFilteredAndAudited(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		const rows, uuid = 1200, "00000000-0000-1000-8000-000000000007"
		kinds := []struct{ key, query, settings, sample, value string }{
			{"int:<id>", "SELECT id, name FROM item", "", "int:7", `{"id":7,"name":"n7"}`},
			{"text:<name>", "SELECT name, id FROM item", "", "text:n7", `{"name":"n7","id":7}`},
			{"uuid:<uid>", "SELECT uid, id FROM item", db.Either(`id_format = "uuid"`, ""), "uuid:" + uuid, `{"uid":"` + uuid + `","id":7}`},
			{"hex:<raw>", "SELECT raw, name FROM item", "id_format = \"hex\"\nshape = \"value\"", "hex:0007", "n7"},
			{"date:<day>", "SELECT day, name FROM item", `shape = "value"`, "date:2030-01-08", "n7"},
			{"parts:<name>:<shelf>", "SELECT shelf, name FROM item", "", "parts:n7:3", `{"shelf":3,"name":"n7"}`},
			{"rows:<shelf>", "SELECT shelf, id FROM item", "shape = \"rows\"\norder_by = \"id DESC\"", "rows:3", `[{"shelf":3,"id":7},{"shelf":3,"id":6}]`},
			{"grouped:<shelf>", "SELECT shelf, COUNT(*) AS n FROM item GROUP BY shelf", "", "grouped:3", `{"shelf":3,"n":2}`},
		}
		hcl := space("top", "SELECT id FROM item ORDER BY id DESC LIMIT 2", `shape = "rows"`, "prewarm {}") +
			space("hash:<id>", "SELECT id, name FROM item", `shape = "hash"`, "prewarm {}")
		for _, k := range kinds {
			hcl += space(k.key, k.query, k.settings, "prewarm {}", "bloom { false_positive_rate = 0.000001 }")
		}
		w := newWorld(t, db, hcl,
			"CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20) UNIQUE, shelf INT, day DATE UNIQUE, "+db.Either("uid BINARY(16) UNIQUE, raw BINARY(2) UNIQUE)", "uid uuid UNIQUE, raw bytea UNIQUE)"),
			"CREATE INDEX by_shelf ON item (shelf, name)",
			"INSERT INTO item SELECT i, CONCAT('n', i), FLOOR(i / 2), "+db.Either(
				"'2030-01-01' + INTERVAL i DAY, UNHEX(CONCAT('00000000000010008000', LPAD(i, 12, '0'))), UNHEX(LPAD(i, 4, '0'))",
				"DATE '2030-01-01' + i, ('00000000000010008000' || lpad(i::text, 12, '0'))::uuid, decode(lpad(i::text, 4, '0'), 'hex')")+" FROM "+numbers(db, rows),
			db.Either("ANALYZE TABLE item", "ANALYZE item"))
		for _, f := range w.check() {
			if f.Level != check.OK && (f.Check == "index" || f.Check == "query" || f.Level == check.Problem) {
				t.Errorf("check finds %+v", f)
			}
		}
		w.Run(0, "prewarm")
		w.Run(0, "bloom", "rebuild")
		w.Run(0, "audit", "--all")
		for _, k := range kinds {
			w.want(k.sample, k.value)
			label, _, _ := strings.Cut(k.key, ":")
			want := rows
			if label == "rows" || label == "grouped" {
				want = rows/2 + 1
			}
			if got := len(w.App.Keys(t.Context(), label+":*").Val()); got != want {
				t.Errorf("%s has %d keys, want %d", label, got, want)
			}
		}
		w.want("top", `[{"id":1200},{"id":1199}]`)
		if got := w.App.HGet(t.Context(), "hash:7", "name").Val(); got != "n7" {
			t.Errorf("the hash has the name %q", got)
		}
		w.Run(0, "bloom", "test", "uuid:"+uuid)
		w.DB.Do("UPDATE item SET name = 'new' WHERE id = 7")
		w.Run(0, "audit", "--all", "--repair", "int")
		if got := w.get("int:7"); strings.Contains(got, "n7") {
			t.Errorf("the audit left %s", got)
		}
		if out := w.Run(0, "inspect", "int:8").Stdout.String(); !strings.Contains(out, "matching") {
			t.Errorf("inspect says:\n%s", out)
		}
	})
}

func outcomes(t *testing.T, w *world, ids ...string) (all []source.Outcome) {
	rows, err := source.LoadAll(t.Context(), w.Table(), w.Ticket(), ids)
	testenv.Must(t, err)
	for _, row := range rows {
		if all = append(all, row.Outcome); strings.Contains(row.Problem.Error(), "secret") {
			t.Errorf("a problem quotes a value: %v", row.Problem)
		}
	}
	return all
}

func TestABadOrSlowRowFailsAlone(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		slow := db.Either("SLEEP(IF(id = 5, 30, 0))", "pg_sleep(CASE id WHEN 5 THEN 30 ELSE 0 END)::text")
		bad := db.Either("(SELECT name FROM item i WHERE i.id = item.id OR item.id = 3)", "CASE id WHEN 3 THEN name::int END")
		w := newWorld(t, db, space("item:<id>", "SELECT id, "+slow+" AS a, "+bad+" AS b FROM item", `query_timeout = "1s"`),
			"CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20))", "INSERT INTO item SELECT i, 'secret' FROM "+numbers(db, 6))
		got := outcomes(t, w, "1", "3", "4", "5", "6", "99999999999", "007", "1 OR TRUE")
		want := []source.Outcome{source.Found, source.Failed, source.Found, source.Failed, source.Found, source.Absent, source.Foreign, source.Foreign}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAnIDInAnotherCaseIsNotTakenForAbsent(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := newWorld(t, db, space("user:<id>", "SELECT id FROM account"), db.Either("DO 0", "CREATE EXTENSION citext"),
			"CREATE TABLE account (id "+db.Either("VARCHAR(9) COLLATE utf8mb4_general_ci", "citext")+" PRIMARY KEY)", "INSERT INTO account VALUES ('ann'), ('bob')")
		ids, want := []string{"ann", "BOB", "o'x\\"}, []source.Outcome{source.Found, source.Foreign, source.Absent}
		for i := range 300 {
			ids, want = append(ids, fmt.Sprint("none", i)), append(want, source.Absent)
		}
		if got := outcomes(t, w, ids...); !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	})
}

func TestCheckFindsALookupWithNoIndex(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := newWorld(t, db, space("item:<code>", "SELECT code, id FROM item"), "CREATE TABLE item (id INT PRIMARY KEY, code INT)",
			"INSERT INTO item SELECT i, i FROM "+numbers(db, 9000), db.Either("ANALYZE TABLE item", "ANALYZE item"))
		w.finding(check.Warning, "each lookup by code reads about", "with no index")
		db.Do("CREATE INDEX by_code ON item (code)")
		w.finding(check.OK, "a lookup by code uses an index")
	})
}

func TestInitDraftsWhatMatchesTheApp(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := newWorld(t, db, space("unused:<id>", "SELECT 1 AS id"),
			"CREATE TABLE shop (id BIGINT PRIMARY KEY, shop_name VARCHAR(20), price DECIMAL(6,2), open BOOLEAN, deleted BOOLEAN NOT NULL, updated_at TIMESTAMP(3) NULL)",
			"INSERT INTO shop SELECT i, CONCAT('shop \"', i), i + 0.5, i % 2 = 0, FALSE, '2030-01-01 08:00:00.250' FROM "+numbers(db, 30),
			db.Either("DO 0", "CREATE PUBLICATION stoker FOR TABLE shop"))
		for i := 1; i <= 30; i++ {
			w.set(fmt.Sprint("shop:", i), fmt.Sprintf(`{"id":%d,"shopName":"shop \"%[1]d","price":%[1]d.50,"open":%v,"updatedAt":"2030-01-01T08:00:00.25"}`, i, i%2 == 0))
			w.set(fmt.Sprint("shops::", i), fmt.Sprintf(`["com.example.Shop",{"id":["java.lang.Long",%d],"shopName":"shop \"%[1]d","open":%v,`+
				`"price":["java.math.BigDecimal",%[1]d.50],"updatedAt":[2030,1,1,8,0,0,250000000]}]`, i, i%2 == 0))
		}
		drafted := testenv.Start(t, nil, "init", "--redis", w.Nodes[0].Addr, "--dsn", db.DSN)
		if drafted.Wait() != 0 {
			t.FailNow()
		}
		draft := drafted.Stdout.String()
		if strings.Count(draft, "\n  query") != 2 || strings.Count(draft, "\n  follow {") != 2 {
			t.Fatalf("want two keyspaces with a query and follow:\n%s", draft)
		}
		testenv.Must(t, os.WriteFile(w.Path, []byte(draft), 0o600))
		w.Run(0, "check")
		if out := w.Run(0, "audit", "--all", "--json").Stdout.String(); strings.Count(strings.ReplaceAll(out, " ", ""), `"matching":30`) != 2 {
			t.Errorf("the draft does not match:\n%s\n%s", draft, out)
		}
	})
}

func TestOneDaemonTendsBothKindsAndBothFeeds(t *testing.T) {
	t.Parallel()
	my, pg := testenv.Database(t), testenv.PostgresDatabase(t)
	for _, db := range []*testenv.DB{my, pg} {
		db.Do("CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), version BIGINT)")
		db.Do("INSERT INTO item VALUES (1, 'old', 1)")
	}
	pg.Do(`CREATE PUBLICATION "Shop's" FOR TABLE item`)
	const query, crm = "SELECT id, name FROM item", `source = "crm"`
	w := newWorld(t, my, fmt.Sprintf("source \"crm\" {\ndsn = %q\npublication = \"Shop's\"\n}\n", pg.DSN)+
		space("a:<id>", query, "follow {}", "prewarm {}")+space("b:<id>", query, `follow { changed_at = "version" }`, "prewarm {}")+
		space("c:<id>", query, crm, "follow {}", "prewarm {}")+space("d:<id>", query, crm, `follow { changed_at = "version" }`, `mode = "logical"`, "format {\nvalue_member = \"data\"\nexpiry_member = \"until\"\nexpiry = \"rfc3339\"\n}"))
	w.set("d:1", `{"data":{"id":1,"name":"due"},"until":"`+time.Now().Add(-time.Hour).Format(time.RFC3339)+`"}`)
	w.wantNoProblem()
	w.start()
	for _, key := range []string{"a:1", "b:1", "c:1"} {
		w.await(key, `{"id":1,"name":"old"}`)
	}
	my.Do("UPDATE item SET name = 'my', version = 2")
	pg.Do("UPDATE item SET name = 'pg', version = 2")
	for key, name := range map[string]string{"a:1": "my", "b:1": "my", "c:1": "pg", "d:1": "pg"} {
		testenv.Eventually(t, key, func() bool { return strings.Contains(w.get(key), `{"id":1,"name":"`+name+`"}`) })
	}
	w.wantNoResync()
}
