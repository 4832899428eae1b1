package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// shop's tables are empty, or have one row, which is when optimizers drop the most.
var shop = []string{
	"CREATE TABLE category (id INT PRIMARY KEY, name VARCHAR(20), parent_id INT)",
	"CREATE TABLE product (id INT PRIMARY KEY, slug VARCHAR(20) UNIQUE, name VARCHAR(20), category_id INT, parent_id INT, at DATETIME)",
	"CREATE TABLE sku (id INT PRIMARY KEY, product_id INT, n INT, KEY (product_id))",
	"CREATE TABLE settings (id INT PRIMARY KEY, v INT)", "INSERT INTO settings VALUES (1, 5)",
	"CREATE TABLE legacy (id INT PRIMARY KEY, v INT) ENGINE = MyISAM",
	"CREATE TABLE orders_0 (id INT PRIMARY KEY, v INT)", "CREATE TABLE orders_1 (no INT PRIMARY KEY, v INT)",
	"CREATE TABLE `a ``b` (`from` INT PRIMARY KEY)",
	"CREATE VIEW listed AS SELECT p.id, c.name FROM product p JOIN category c ON c.id = p.category_id",
	"CREATE VIEW stock AS SELECT product_id, SUM(n) AS n FROM sku GROUP BY product_id",
	"CREATE VIEW stocked AS SELECT l.id, s.n FROM listed l JOIN stock s ON s.product_id = l.id",
	"CREATE VIEW totals AS WITH c AS (SELECT product_id, SUM(n) AS n FROM sku GROUP BY 1) SELECT p.id, c.n FROM product p JOIN c ON c.product_id = p.id",
	"CREATE FUNCTION taxed(x INT) RETURNS INT DETERMINISTIC RETURN x + 1",
}

func (f *fixture) coverage(query string, blocks []keyspace.FollowedTable, settings ...setting) catalog.Coverage {
	f.t.Helper()
	ks := &keyspace.Keyspace{Label: "k", Query: query, IDColumn: "id", Follow: &keyspace.Follow{Tables: blocks}}
	ks.Keys = must(keyspace.ParseTemplate("k:<id>", false))(f.t)
	for _, set := range settings {
		set(ks)
	}
	return must(f.server.Coverage(f.t.Context(), f.ticket, ks))(f.t)
}

// summary lists what is followed as table.column, and then the blocks that are missing.
func (f *fixture) summary(c catalog.Coverage) string {
	var followed, missing []string
	for _, table := range c.Tables {
		followed = append(followed, strings.TrimPrefix(table.String(), f.Name+".")+"."+strings.Join(table.Columns, ","))
	}
	for _, draft := range c.Missing {
		if draft.Guess {
			draft.Setting = "guess"
		}
		missing = append(missing, fmt.Sprintf("+%s(%s)", draft.Table, strings.NewReplacer("`", "", `"`, "", "ids = ", "").Replace(draft.Setting)))
	}
	slices.Sort(followed)
	slices.Sort(missing)
	return strings.Join(append(followed, missing...), " ")
}

const byCategory = "+category(SELECT id FROM product WHERE category_id IN (<id>))"

func TestAnEmptyBlockFollowsTheTablesThatHoldTheIDAndAsksForTheRest(t *testing.T) {
	f := setUp(t, shop...)
	for query, want := range map[string]string{
		"SELECT * FROM product":                                               "product.id",
		"SELECT slug AS id, name FROM product p -- from sku":                  "product.slug",
		"SELECT x.k AS ID FROM (SELECT slug AS k FROM product) x":             "product.slug",
		"SELECT id, v FROM legacy":                                            "legacy.id",
		"SELECT id FROM product WHERE id = 5":                                 "product.id",
		"SELECT `from` AS id, 'it''s (from `sku`' s FROM `a ``b`":             "a `b.from",
		"SELECT product_id AS id, SUM(n) n FROM sku GROUP BY 1":               "sku.product_id",
		"SELECT id, TRIM('x' FROM name) n FROM product FORCE INDEX (PRIMARY)": "product.id",
		"SELECT id, v FROM orders_0 UNION ALL SELECT no, v FROM orders_1":     "orders_0.id orders_1.no",
		"(SELECT id FROM orders_0) UNION (SELECT no FROM orders_1)":           "orders_0.id orders_1.no",

		"SELECT p.id, c.name, (SELECT COUNT(*) FROM sku WHERE product_id = p.id) n FROM product p JOIN category c ON c.id = p.category_id": "product.id sku.product_id " + byCategory,
		"SELECT p.id FROM product p LEFT JOIN category c ON c.id = p.category_id":                                                          "product.id " + byCategory,
		"SELECT p.id FROM category c RIGHT JOIN product p ON c.id = p.category_id":                                                         "product.id " + byCategory,
		"SELECT p.id, COUNT(*) n FROM product p, sku s WHERE s.product_id = p.id AND s.n BETWEEN 1 AND 2 GROUP BY p.id":                    "product.id sku.product_id",
		"SELECT p.id FROM product p JOIN sku s ON s.product_id = p.id OR s.n = 1":                                                          "product.id +sku(guess)",
		"SELECT p.id FROM product p JOIN legacy USING (id)":                                                                                "legacy.id product.id",
		"SELECT p.id FROM product p WHERE EXISTS (SELECT 1 FROM sku WHERE product_id = p.id)":                                              "product.id sku.product_id",
		"SELECT p.id FROM product p WHERE NOT EXISTS (SELECT 1 FROM sku WHERE product_id = p.id)":                                          "product.id sku.product_id",
		"SELECT p.id FROM product p WHERE p.id IN (SELECT product_id FROM sku WHERE n > 0)":                                                "product.id sku.product_id",
		"SELECT id FROM product WHERE id + 1 IN (SELECT id FROM orders_0)":                                                                 "product.id +orders_0(guess)",
		"SELECT id FROM product WHERE id NOT IN (SELECT v FROM orders_0)":                                                                  "product.id +orders_0(guess)", // one NULL removes every row
		"SELECT p.id, s.v FROM product p JOIN settings s ON s.id = 1":                                                                      "product.id +settings(guess)",
		"SELECT id, COUNT(*) n FROM product WHERE (SELECT v FROM settings WHERE id = 1) = 5 GROUP BY id":                                   "product.id +settings(guess)",
		"SELECT a.id, b.name FROM product a JOIN product b ON b.id = a.parent_id":                                                          "product.id +product(SELECT id FROM product WHERE parent_id IN (<id>))",
		"SELECT a.id, (SELECT COUNT(*) FROM product WHERE parent_id = a.id) n FROM product a":                                              "product.id product.parent_id",
		"SELECT p.id, j.x FROM product p, JSON_TABLE(p.name, '$[*]' COLUMNS (x INT PATH '$')) j":                                           "product.id",

		"SELECT * FROM listed":  "product.id " + byCategory,
		"SELECT * FROM stocked": "product.id sku.product_id " + byCategory,
		"WITH c (pid, n) AS (SELECT product_id, SUM(n) FROM sku GROUP BY 1) SELECT p.id, c.n FROM product p JOIN c ON c.pid = p.id": "product.id sku.product_id",
		"SELECT * FROM totals": "product.id sku.product_id",
		"WITH a AS (SELECT id FROM product), b AS (SELECT DISTINCT id FROM a) SELECT id FROM b": "product.id",
		"WITH sku AS (SELECT id FROM product) SELECT id FROM sku":                               "product.id",
		"WITH RECURSIVE r AS (SELECT id, name FROM category WHERE parent_id IS NULL UNION ALL " +
			"SELECT c.id, r.name FROM r JOIN category c ON c.parent_id = r.id) SELECT * FROM r": "+category(guess)",
		"SELECT p.id, CONCAT(" + strings.Repeat("p.name, ", 2000) + "s.n) x FROM product p JOIN sku s ON s.product_id = p.id": "product.id sku.product_id",
	} {
		c := f.coverage(query, nil)
		if got := f.summary(c); got != want || (len(c.Gaps) > 0) != strings.Contains(want, "+") || c.Timed || c.Ranked {
			t.Errorf("%.200s\n got %s\nwant %s\ngaps %q, timed %v", query, got, want, c.Gaps, c.Timed)
		}
	}
}

func TestBlocksAreComparedWithTheQueryAndTheTables(t *testing.T) {
	f := setUp(t, shop...)
	type blocks = []keyspace.FollowedTable
	const (
		withSKUs = "SELECT p.id, s.n FROM product p JOIN sku s ON s.product_id = p.id"
		selfJoin = "SELECT a.id, b.name FROM product a JOIN product b ON b.id = a.parent_id"
	)
	product, ids := keyspace.FollowedTable{Name: "product"}, []string{"SELECT id FROM product WHERE category_id IN (", ")"}
	for _, c := range []struct {
		query       string
		blocks      blocks
		tables, gap string
	}{
		{withSKUs, blocks{product, {Name: "SKU"}}, "SKU.product_id product.id", ""},
		{withSKUs, blocks{product}, "product.id", `no block follows it; add table "sku" { columns = ["product_id"] }`},
		{withSKUs, blocks{product, {Name: "sku", Columns: []string{"id"}}}, "product.id sku.id", `ties the key's id to "product_id"`},
		{"SELECT * FROM listed", blocks{product, {Name: "category", Columns: []string{"id"}, IDs: ids}}, "category.id product.id", ""},
		{"SELECT * FROM listed", blocks{product, {Name: "category"}}, "category.id product.id", "does not show"},
		{"SELECT * FROM listed", blocks{product, {Name: "category", Columns: []string{"id"}}}, "category.id product.id", "does not show"},
		{selfJoin, blocks{product}, "product.id", "more than one way"},
		{selfJoin, blocks{{Name: "product", Columns: []string{"id"}, IDs: ids}}, "product.id", "more than one way"},
		{selfJoin, blocks{product, {Name: "product", Columns: []string{"id"}, IDs: ids}}, "product.id product.id", ""},
		{"SELECT id + 1 AS id FROM product", nil, "product.id", "computes its id"},
		{"SELECT LOWER(HEX(slug)) AS id FROM product", blocks{product}, "product.id", "computes its id"},
		{"SELECT CONCAT(parent_id, ':', id) AS id FROM product", blocks{{Name: "product", Columns: []string{"id"}}}, "product.id", "computes its id"},
		{"SELECT k AS id FROM (SELECT HEX(id) k FROM product) x", blocks{{Name: "product", Columns: []string{"id"}, IDs: ids}}, "product.id", "computes its id"},
		{"SELECT id FROM product UNION SELECT id + 1 FROM product", blocks{product}, "product.id", "computes its id"},
		{"SELECT id FROM product UNION SELECT 0", blocks{product}, "product.id", ""},
		{"SELECT id FROM nowhere", blocks{product}, "product.id", "could not be determined"},
		{"SELECT id FROM", nil, "", "could not be determined"},
		{"SELECT 1 AS id", nil, "", "reads no table"},
		{"", blocks{product}, "product.id", ""},
		{"", blocks{{Name: "prod*"}}, "prod*.id", ""},
		{"", blocks{{Name: "orders_*"}}, "orders_*.id", `"orders_1" has no column "id"`},
		{"", blocks{{Name: "produc_"}}, "produc_.id", "matches no table"},
		{"", blocks{{Name: "x' OR '1"}}, "x' OR '1.id", "matches no table"},
		{"", blocks{{Name: "listed"}}, "listed.id", "is a view"},
	} {
		got := f.coverage(c.query, c.blocks)
		tables := f.summary(catalog.Coverage{Tables: got.Tables})
		if tables != c.tables || len(got.Gaps) != min(len(c.gap), 1) || !strings.Contains(fmt.Sprint(got.Gaps), c.gap) {
			t.Errorf("%s with %v:\n got %s %q\nwant %s %q", c.query, c.blocks, tables, got.Gaps, c.tables, c.gap)
		}
	}
}

func TestASingleKeyFollowsEveryTableWithNoColumn(t *testing.T) {
	f := setUp(t, shop...)
	c := f.coverage("SELECT name, (SELECT MAX(v) FROM settings) v FROM listed ORDER BY name LIMIT 3", nil, singleKey)
	if got := f.summary(c); got != "category. product. settings." || !c.Complete() {
		t.Errorf("got %s with the gaps %q", got, c.Gaps)
	}
}

func TestAQueryThatDependsOnMoreThanItsTablesIsTimed(t *testing.T) {
	f := setUp(t, append(shop, "CREATE VIEW due AS SELECT id FROM product WHERE at < NOW()")...)
	for query, want := range map[string]bool{
		"SELECT id FROM due":                                                   true,
		"SELECT id FROM product WHERE at < CURRENT_DATE":                       true,
		"SELECT id FROM product WHERE NOW() > '2020-01-01' GROUP BY id":        true,
		"SELECT id, RAND() r FROM product":                                     true,
		"SELECT id, taxed(id) x FROM product":                                  true,
		"SELECT id, UNIX_TIMESTAMP() x FROM product":                           true,
		"SELECT id, UNIX_TIMESTAMP(at) AS now, 'now() @' AS rand FROM product": false,
	} {
		if c := f.coverage(query, nil); c.Timed != want || c.Gaps != nil {
			t.Errorf("%s: timed is %v, with the gaps %q", query, c.Timed, c.Gaps)
		}
	}
}

func TestAQueryWhoseRowsBearOnEachOtherIsRanked(t *testing.T) {
	f := setUp(t, shop...)
	for query, want := range map[string]bool{
		"SELECT id FROM product ORDER BY at LIMIT 2":                                                                              true,
		"(SELECT id FROM orders_0) UNION (SELECT no FROM orders_1) LIMIT 1, 2":                                                    true,
		"SELECT id, 1 + RANK() OVER (ORDER BY at) r FROM product":                                                                 true,
		"SELECT id, COUNT(*) OVER (PARTITION BY category_id) n FROM product":                                                      true,
		"SELECT p.id FROM product p JOIN (SELECT product_id FROM sku LIMIT 9) s ON s.product_id = p.id":                           true,
		"SELECT p.id, c.r FROM product p JOIN (SELECT id, RANK() OVER (ORDER BY name) r FROM category) c ON c.id = p.category_id": true,

		"SELECT id FROM product ORDER BY at": false,
		"SELECT id, (SELECT n FROM sku WHERE product_id = p.id ORDER BY n LIMIT 1) n FROM product p":     false,
		"SELECT product_id AS id, ROW_NUMBER() OVER (PARTITION BY n, product_id ORDER BY id) r FROM sku": false,
	} {
		if c := f.coverage(query, nil); c.Ranked != want || want && c.Complete() {
			t.Errorf("%s: ranked is %v, and complete %v", query, c.Ranked, c.Complete())
		}
	}
}

func TestAViewThatTheUserMayNotSeeIsAGap(t *testing.T) {
	f := setUp(t, shop...)
	user := "viewer_" + f.Name
	f.Do("CREATE USER " + user + "@'127.0.0.1'")
	f.Do("GRANT SELECT ON " + f.Name + ".* TO " + user + "@'127.0.0.1'")
	f.connect(strings.Replace(f.DSN, "root", user, 1))
	if c := f.coverage("SELECT * FROM listed", nil); len(c.Gaps) != 1 || !strings.Contains(c.Gaps[0].Error(), "SHOW VIEW") {
		t.Errorf("without SHOW VIEW, the gaps are %q", c.Gaps)
	}
	if c := f.coverage("SELECT * FROM product", nil); f.summary(c) != "product.id" || c.Gaps != nil {
		t.Errorf("a table needs only SELECT, and got %s with the gaps %q", f.summary(c), c.Gaps)
	}

	f.Do("GRANT SHOW VIEW ON " + f.Name + ".* TO " + user + "@'127.0.0.1'")
	f.connect(strings.Replace(f.DSN, "root", user, 1))
	if got := f.summary(f.coverage("SELECT * FROM listed", nil)); got != "product.id "+byCategory {
		t.Errorf("with SHOW VIEW, got %s", got)
	}
}
