package check

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestFaultyQueriesGetTheirCures(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`prewarm { ids = "SELECT name FROM product" }`)+
		keyspaceOf("noid", "SELECT name FROM product")+
		keyspaceOf("typo", "SELECT id, title FROM product")+
		keyspaceOf("denied", "SELECT id FROM private")+
		keyspaceOf("empty", "SELECT id FROM product WHERE id < 0", "prewarm {}", "bloom {}")+
		keyspaceOf("twice", "SELECT a.id, b.name FROM product a JOIN product b ON b.id IN (1, 2)")+
		keyspaceOf("badids", "SELECT id FROM product", `prewarm { ids = "SELECT di FROM product" }`)+
		keyspaceOf("viewed", "SELECT id FROM shown"))
	r.Products(5)
	r.DB.Do("CREATE TABLE private (id INT PRIMARY KEY)")
	r.DB.Do("CREATE VIEW shown AS SELECT id FROM product")
	r.Config.Database.DSN = account(t, r, "SELECT, UPDATE (name), DELETE ON product", "SELECT ON shown")

	fs := run(t, r)
	fs.has("warning grants", "UPDATE", "DELETE")
	fs.has("warning product prewarm", "5 ids", "first column")
	fs.has("problem noid query", `no column "id"`, "set id_column")
	fs.has("problem typo query", "title", "correct the column's name")
	fs.has("problem denied query", "private", "GRANT SELECT on it TO '"+r.DB.Name+"'@'%'")
	fs.has("warning empty query", "no rows")
	fs.has("problem twice query", "5 of the first 5 keys", `shape = "rows"`)
	fs.has("problem badids prewarm", "prewarm's ids")
	fs.has("skipped viewed index", "SHOW VIEW")
	fs.has("ok viewed query", "5 keys")
	fs.lacks("IDENTIFIED")
}

func TestARowThatFailsIsNamedAndAClockIsNoFault(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, keyspaceOf("clock", "SELECT id, NOW(6) AS at FROM product")+
		keyspaceOf("stock", "SELECT id, CAST(id AS UNSIGNED) - 2 AS free FROM product"))
	r.Products(5)

	fs := run(t, r)
	fs.has("warning stock query", "1 of the first 5 keys", "stock:1", "error 1690", "AS SIGNED")
	fs.lacks("warning clock query", "problem clock query")
}

func TestEveryStatementIsExplained(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, keyspaceOf("grouped", "SELECT p.id, COUNT(t.id) AS n FROM product p LEFT JOIN tag t ON t.product_id = p.id GROUP BY p.id", "prewarm {}", "bloom {}")+
		keyspaceOf("texts", "SELECT code AS id, COUNT(*) AS n FROM tag GROUP BY code", "prewarm {}", `query_timeout = "1m"`)+
		keyspaceOf("ranked", "SELECT id, RANK() OVER (ORDER BY name) AS place FROM product")+
		keyspaceOf("chosen", "SELECT id FROM product", `prewarm { ids = "SELECT id FROM product ORDER BY name LIMIT 5" }`))
	r.Products(130_000)
	r.DB.Do("CREATE TABLE tag (id INT PRIMARY KEY, product_id INT, code VARCHAR(9), KEY (product_id), KEY (code)) SELECT id, id AS product_id, id AS code FROM product")
	r.DB.Do("ANALYZE TABLE product, tag")

	fs := run(t, r)
	fs.has("ok grouped index")
	fs.lacks("warning grouped index", "problem grouped index")
	fs.has("warning texts index", "listing the ids reads about", "query_timeout")
	fs.has("problem ranked index", "before it picks the ids")
	fs.has("warning chosen prewarm", "the ids query reads about")
}

func TestIndexesAreJudgedByThePlan(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products("bloom {}")+
		keyspaceOf("filtered", "SELECT id FROM product WHERE name = 'p1'", "bloom {}")+
		keyspaceOf("small", "SELECT id, code FROM small")+
		keyspaceOf("text", "SELECT id, code FROM small", `id_column = "code"`)+
		keyspaceOf("day", "SELECT id, day FROM small", `id_column = "day"`, `shape = "rows"`)+
		keyspaceOf("grouped", "SELECT id, COUNT(*) AS n FROM product GROUP BY id")+
		keyspaceOf("joined", "SELECT p.id, s.code FROM product p JOIN small s ON s.id = p.id")+
		keyspaceOf("bare", "SELECT id, bare FROM small", `id_column = "bare"`)+
		keyspaceOf("named", "SELECT id, name FROM product", `id_column = "name"`)+
		keyspaceOf("computed", "SELECT id + 1 AS id FROM product")+
		keyspaceOf("limited", "SELECT id, name FROM product ORDER BY name LIMIT 10"))
	r.Products(130_000)
	r.DB.Do("CREATE TABLE small (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, day DATE, bare INT, KEY (day))")
	r.DB.Do("INSERT INTO small VALUES (1, 'a', '2030-01-01', 1), (2, 'b', '2030-01-01', 2)")
	r.DB.Do("ANALYZE TABLE product, small")

	fs := run(t, r)
	for _, name := range []string{"product", "small", "text", "day", "grouped", "joined"} {
		fs.has("ok " + name + " index")
	}
	fs.has("ok product query", "about 1")
	fs.lacks("warning product index", "problem product index")
	if !strings.Contains(fs.String(), "filtered index: the filter's poll for new ids reads about") {
		t.Errorf("the poll for new ids passed:\n%s", fs)
	}
	fs.has("ok day query", "1 key;")
	fs.has("warning bare index", "small, with no index")
	for _, name := range []string{"named", "computed", "limited"} {
		fs.has("problem "+name+" index", "rows of product")
		fs.lacks(name + " query") // which would have scanned the table
	}
}

func TestReplicaAndConnectionLimit(t *testing.T) {
	t.Parallel()
	server, err := servers.StartMySQL("--read-only", "--max-user-connections=3")
	testenv.Must(t, err)
	defer server.Stop()
	r := testenv.New(t, products())
	r.Config.Database.DSN = server.DSN("mysql")
	fs := run(t, r)
	fs.has("warning mysql", "read-only", "primary")
	fs.has("warning mysql", "3 connections", "lower mysql.max_connections")
	fs.has("problem product query", "correct the table's name")
}
