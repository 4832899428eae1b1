package postgres_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type fixture struct {
	*testenv.DB
	t      *testing.T
	server *postgres.Server
	ticket *budget.Ticket
}

func newFixture(t *testing.T, schema ...string) *fixture {
	t.Parallel()
	f := &fixture{DB: testenv.PostgresDatabase(t), t: t}
	for _, statement := range schema {
		f.Do(strings.ReplaceAll(statement, "$db", f.Name))
	}
	f.open(f.DSN)
	return f
}

func (f *fixture) open(dsn string) {
	server, err := postgres.Open(sqldb.Options{DSN: dsn, MaxConnections: 1}, nil)
	testenv.Must(f.t, err)
	f.t.Cleanup(func() { _ = server.Close() })
	f.server = server
	f.ticket, err = server.Budget().Acquire(f.t.Context(), budget.Refresh)
	testenv.Must(f.t, err)
}

func (f *fixture) keyspace(key, query string, settings ...string) *keyspace.Keyspace {
	f.t.Helper()
	cfg, err := config.Parse("test.hcl", fmt.Appendf(nil, "postgres { dsn = %q }\nkeyspace \"k\" {\nkey = %q\nttl = \"1h\"\nquery = %q\n%s\n}\n",
		f.DSN, key, query, strings.Join(settings, "\n")))
	testenv.Must(f.t, err)
	return cfg.All[0]
}

func (f *fixture) load(ks *keyspace.Keyspace, ids ...string) ([]source.Row, error) {
	return source.LoadAll(f.t.Context(), f.server.Table(ks), f.ticket, ids)
}

func (f *fixture) one(query string, settings ...string) source.Row {
	f.t.Helper()
	rows, err := f.load(f.keyspace("k:<id>", query, settings...), "1")
	testenv.Must(f.t, err)
	return rows[0]
}

func (f *fixture) psql(query string) string {
	psql, err := servers.PostgresProgram("psql")
	testenv.Must(f.t, err)
	out, err := exec.Command(psql, "-XAt", "-d", f.DSN+"&client_encoding=UTF8", "-c", query).CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %s", query, out)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func TestValuesAreWhatPsqlPrints(t *testing.T) {
	f := newFixture(t, "CREATE EXTENSION citext", "CREATE TYPE mood AS ENUM ('sad', 'so so')", "CREATE TYPE pair AS (a int, b text)",
		"CREATE DOMAIN price AS numeric(8, 3)", "CREATE DOMAIN cheap AS price", "ALTER DATABASE $db SET timezone = 'Asia/Kolkata'")
	select1 := func(expression string) string { return "SELECT 1 AS id, " + expression + " AS v" }
	member := func(expression string) gjson.Result { return gjson.Get(f.one(select1(expression)).Value, "v") }
	for _, number := range []string{
		"'-32768'::int2", "9223372036854775807", "123456789012345678901234567890.000100", "1.5::cheap", "0.1::float4", "1e300::float8", "0.1::float8 + 0.2",
		`'{"b": [1, 2.50], "a": "é"}'::jsonb`, `'{"b":  1}'::json`,
	} {
		if got, want := member(number).Raw, f.psql("SELECT "+number); got != want {
			t.Errorf("%s is %s, and psql prints %s", number, got, want)
		}
	}
	for _, text := range []string{
		`E'a\\b"\n😀'`, "'MiXed'::citext", "'ab'::char(4)", "'so so'::mood", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid", "'1 mon 2 days 03:04'::interval",
		"'08:00:01.5'::time", "'10.0.0.0/8'::cidr", "B'0101'", "int4range(1, 5)", "ROW(1, 'a b')::pair", "12.5::money", "''::text",
	} {
		if got, want := member(text), f.psql("SELECT "+text); got.Type != gjson.String || got.Str != want {
			t.Errorf("%s is %s, and psql prints %s", text, got.Raw, want)
		}
	}
	for _, composed := range []string{"true", "false", "ARRAY[[1, NULL], [3, 4]]", `ARRAY['a,b', 'NULL', '"']`, "ARRAY['so so'::mood]", "'{}'::cheap[]"} {
		if got, want := member(composed).Raw, f.psql("SELECT to_json("+composed+")"); got != want {
			t.Errorf("%s is %s, and psql prints %s", composed, got, want)
		}
	}
	if got, want := member(`'\x00ff5c'::bytea`).Str, f.psql(`SELECT encode('\x00ff5c', 'base64')`); got != want {
		t.Errorf("bytea is %s, and psql prints %s", got, want)
	}
	const instant = "'2030-01-01 00:00:00.25+00'::timestamptz"
	for _, whole := range []string{instant, "'2030-01-01 08:00'::timestamp", "'2030-01-01'::date"} {
		if got, want := f.one(select1(whole), `shape = "value"`).Value, f.psql("SELECT "+whole); got != want {
			t.Errorf("%s is %s, and psql prints %s", whole, got, want)
		}
	}
	for format, want := range map[string]string{
		`times = "milliseconds"`: f.psql("SELECT (extract(epoch FROM " + instant + ") * 1000)::int8"),
		`times = "iso"`:          f.psql("SELECT to_json(" + instant + "::timestamp)"),
		"times = \"iso\"\ntime_zone = \"America/St_Johns\"": f.psql("SELECT to_json(" + instant + " AT TIME ZONE 'America/St_Johns')"),
	} {
		if got := gjson.Get(f.one(select1(instant), "format {\n"+format+"\n}").Value, "v").Raw; got != want {
			t.Errorf("with %s, the instant is %s, and psql prints %s", format, got, want)
		}
	}
	for _, unfit := range []string{"'NaN'::numeric", "'-Infinity'::float8", "'infinity'::timestamptz", "'-infinity'::date", "'0044-03-15 BC'::date", "'12345-01-01'::timestamp"} {
		if row := f.one(select1(unfit)); row.Outcome != source.Unfit {
			t.Errorf("%s gives %+v", unfit, row)
		}
	}
}

func TestASessionOnlyReadsAndPrintsAlikeWhateverTheDefaults(t *testing.T) {
	f := newFixture(t, "CREATE SEQUENCE s", "ALTER DATABASE $db SET DateStyle = 'SQL, DMY'", "ALTER DATABASE $db SET extra_float_digits = -5",
		"ALTER DATABASE $db SET bytea_output = 'escape'", "ALTER DATABASE $db SET default_transaction_isolation = 'serializable'")
	if _, err := f.load(f.keyspace("k:<id>", "SELECT 1 AS id, nextval('s')"), "1"); postgres.Code(err) != "25006" {
		t.Errorf("a write ends in %v", err)
	}
	got := f.one(`SELECT 1 AS id, DATE '2030-01-02' AS d, 0.1234567890123::float8 AS f, '\x41'::bytea AS b, current_setting('transaction_isolation') AS i`,
		`format { times = "iso" }`).Value
	if want := `{"id":1,"d":"2030-01-02","f":0.1234567890123,"b":"QQ==","i":"read committed"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	f.Do("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'stoker'")
	if row := f.one("SELECT 1 AS id, repeat('x', 70000000) AS v"); row.Outcome == source.Found || row.Outcome == source.Absent {
		t.Errorf("a huge row is %v", row.Outcome)
	}
}

func TestRowsThatAPolicyHidesAreNotTakenForDeleted(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t AS SELECT generate_series(1, 2) AS id", "CREATE USER u_$db", "GRANT SELECT ON t TO u_$db",
		"ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY p ON t USING (id = 1)")
	f.open(strings.Replace(f.DSN, "postgres@", "u_"+f.Name+"@", 1))
	if rows, err := f.load(f.keyspace("k:<id>", "SELECT id FROM t"), "1", "2"); postgres.Code(err) != "42501" {
		t.Errorf("got %v, %v", rows, err)
	}
}

func TestAnIDThatTheColumnCannotHoldFailsNoQuery(t *testing.T) {
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	f := newFixture(t, "CREATE TABLE t (n int2, u uuid, s text)", "INSERT INTO t VALUES (1, '"+uuid+"', 'a')")
	for column, ids := range map[string][]string{"n": {"1", "18446744073709551615"}, "u": {uuid, strings.ToUpper(uuid)}, "s": {"a", "a\x00"}} {
		rows, err := f.load(f.keyspace("k:<"+column+">", "SELECT * FROM t"), ids...)
		if err != nil || rows[0].Outcome != source.Found || rows[1].Outcome != source.Foreign {
			t.Errorf("%s: got %v, %v", column, rows, err)
		}
	}
}

func TestListingIDsReadsEachRowAboutOnce(t *testing.T) {
	const rows = 50_000
	f := newFixture(t, "CREATE TABLE t (a int, b text, UNIQUE (b, a))", "INSERT INTO t SELECT i, i % 7 FROM generate_series(1, 50000) i",
		"INSERT INTO t VALUES (NULL, '3'), (3, NULL)", "ANALYZE t")
	table, listed := f.server.Table(f.keyspace("k:<a>:<b>", "SELECT a, b FROM t")), 0
	for page := (source.Page{}); !page.Done; listed += len(page.Rows) {
		var err error
		page, err = table.Page(t.Context(), f.ticket, page.Next, 500)
		testenv.Must(t, err)
	}
	testenv.Must(t, f.server.Close()) // which has the session's counts published
	var read int
	testenv.Eventually(t, "the counts", func() bool {
		testenv.Must(t, f.Get(&read, "SELECT seq_tup_read + idx_tup_read FROM pg_stat_user_tables JOIN pg_stat_user_indexes USING (relid)"))
		return read >= rows
	})
	if listed != rows || read > 2*rows {
		t.Errorf("listed %d ids, and read %d rows", listed, read)
	}
}

func TestWhatAQueryReads(t *testing.T) {
	f := newFixture(t, "CREATE TABLE category (id int PRIMARY KEY, name text, parent_id int)",
		`CREATE TABLE product (id int PRIMARY KEY, slug varchar, name text, category_id int, tags text[], doc jsonb, "ownerId" int)`,
		"CREATE TABLE sku (product_id int, slug varchar, n int)", "CREATE SCHEMA crm", `CREATE TABLE crm."User" (id int, name text)`,
		"CREATE VIEW stock AS SELECT product_id, sum(n) AS n FROM sku GROUP BY 1",
		"CREATE VIEW listed (no, title) AS SELECT p.slug, s.n FROM product p LEFT JOIN sku s ON s.slug = p.slug",
		"CREATE FUNCTION taxed(int) RETURNS int STABLE RETURN 1", "CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2")
	const product, sku = `product{columns = ["id"]}`, `sku{columns = ["product_id"]}`
	const category = `category{ids = "SELECT id FROM product WHERE category_id IN (<id>)"}`
	for query, want := range map[string]string{
		"SELECT * FROM ONLY Product": product,
		"SELECT id::text, doc ? 'a' AS a, doc #>> '{b}' b, tags @> ARRAY['x', 'y'] c FROM product":                  product,
		"SELECT id, $$ FROM sku $$, E'\\' FROM sku' AS e, '\\' AS b /* a /* FROM sku */ */ FROM product--FROM sku":  product,
		"SELECT id, name IS DISTINCT FROM slug AS d, twice(id) FROM product":                                        product,
		"SELECT p.id, c.name FROM product AS p INNER JOIN category c ON c.id = category_id":                         product + " " + category,
		"SELECT p.* FROM category c, product p WHERE p.category_id = c.id AND c.name <> ''":                         product + " " + category,
		"SELECT id, n FROM product LEFT OUTER JOIN stock ON product_id = id":                                        product + " " + sku,
		"SELECT id, n FROM sku RIGHT JOIN product ON product_id = id":                                               product + " " + sku,
		"SELECT id, (SELECT sum(n) FROM sku WHERE product_id = id) FROM product":                                    product + " " + sku,
		"SELECT id FROM product WHERE id IN (SELECT product_id FROM sku)":                                           product + " " + sku,
		"SELECT id, s.* FROM product CROSS JOIN LATERAL (SELECT max(n) FROM sku WHERE product_id = id) s":           product + " " + sku,
		"WITH sku(id, n) AS MATERIALIZED (SELECT product_id, n FROM sku) SELECT * FROM product JOIN sku USING (id)": product + " " + sku,
		"SELECT id, tag FROM product, unnest(tags) AS tag":                                                          product,
		"SELECT no AS id, title FROM listed":                                                                        `product{columns = ["slug"]} sku{columns = ["slug"]}`,
		`SELECT p.id, u.name FROM product p JOIN crm."User" u ON u.id = p."ownerId"`:                                product + ` crm.User{ids = "SELECT id FROM product WHERE \"ownerId\" IN (<id>)"}`,
		"SELECT DISTINCT ON (product_id) product_id AS id, n FROM sku ORDER BY product_id, n":                       sku,
		"SELECT DISTINCT ON (n) product_id AS id FROM sku":                                                          sku + " ranked",
		"SELECT id FROM product ORDER BY name FETCH FIRST 3 ROWS ONLY":                                              product + " ranked",
		"SELECT id, rank() OVER (ORDER BY name) FROM product":                                                       product + " ranked",
		"SELECT id, now() FROM product":                                                                             product + " timed",
		"SELECT id, taxed(id) FROM product":                                                                         product + " timed",
		"SELECT id FROM product FULL JOIN sku ON product_id = id":                                                   product + " guess",
		"SELECT id FROM product JOIN sku ON product_id = id OR n = 0":                                               product + " guess",
		"SELECT id FROM product JOIN sku ON CASE WHEN n > 0 AND product_id = id AND n < 9 THEN false ELSE true END": product + " guess",
		"SELECT id, (SELECT count(*) FROM (TABLE sku) s) FROM product":                                              product + " guess",
	} {
		c, err := f.server.Coverage(t.Context(), f.ticket, f.keyspace("k:<id>", query))
		testenv.Must(t, err)
		var got []string
		for _, d := range slices.Concat(c.Implied, c.Missing) {
			if d.Guess {
				got = append(got, "guess")
			} else {
				got = append(got, d.Table+"{"+d.Setting+"}")
			}
		}
		for word, is := range map[string]bool{"ranked": c.Ranked, "timed": c.Timed} {
			if is {
				got = append(got, word)
			}
		}
		if len(got) == 2 && got[0] == sku && got[1] == product {
			slices.Reverse(got)
		}
		if strings.Join(got, " ") != want {
			gaps, _ := json.Marshal(c.Gaps)
			t.Errorf("%s\ngot  %s\nwant %s\ngaps %s", query, strings.Join(got, " "), want, gaps)
		}
	}
}

func TestABadDSNIsNotQuoted(t *testing.T) {
	for _, dsn := range []string{"postgres://u:secret%zz@db/shop", "postgres://u:12/secret@db/shop", "host=db password='secret", "u:secret@tcp(db)/shop"} {
		if err := postgres.CheckDSN(dsn); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", dsn, err)
		}
	}
}
