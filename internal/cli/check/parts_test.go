package check

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func withKey(hcl, pattern string) string { return strings.Replace(hcl, "<id>\"", pattern+"\"", 1) }

func TestAKeyOfSeveralPartsNeedsAnIndexOnThemInAnyOrder(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products())
	r.Products(3000)
	r.DB.Do("CREATE TABLE price (tenant INT, sku INT, code INT, PRIMARY KEY (tenant, sku)) SELECT id % 3 AS tenant, id AS sku, id AS code FROM product")
	r.DB.Do("ANALYZE TABLE price")
	prices := func(name, pattern string) string {
		return withKey(keyspaceOf(name, "SELECT * FROM price", "prewarm {}"), pattern)
	}
	r.Configure(prices("same", "<tenant>:<sku>") + prices("other", "<sku>:<tenant>") + prices("none", "<sku>:<code>"))
	fs := run(t, r)
	fs.has("ok same index", "(tenant, sku)")
	fs.has("ok other index", "(sku, tenant)")
	fs.has("warning none index", "with no index")
	fs.has("warning none index", "square of the table", "followed by (sku, code)")
	fs.lacks("problem", "warning same index", "warning other index")
}

func partsAreFollowed(t *testing.T, r *testenv.Rig) {
	r.DB.Do("CREATE TABLE price (product_id BIGINT, uid BINARY(16), PRIMARY KEY (product_id, uid))")
	const key, query = "<product_id>:<uid>", "SELECT price.*, name FROM price JOIN product ON id = product_id"
	check := asReader(t, r)
	blocks := matches(`(?m); add (table .*)$`, check(withKey(keyspaceOf("k", query, "follow {}"), key)).String())
	fs := check(
		withKey(keyspaceOf("k", query, followBlock(blocks...)), key),
		withKey(deleting("raw", `table "price" {}`), key),
		strings.Replace(withKey(deleting("text", `table "price" {}`), key), "follow {", "id_format = \"uuid\"\nfollow {", 1),
		withKey(deleting("short", `table "product" { ids = "SELECT uid FROM price WHERE product_id IN (<id>)" }`), key))
	fs.has("ok k follow", "price", "product")
	fs.has("warning raw follow", `"uid"`, "id_format")
	fs.has("problem short follow", "fewer columns", "(product_id, uid)")
	fs.lacks("warning text follow", "problem text", "problem k")
}

func aLoadersTablesAreTheUsersToName(t *testing.T, r *testenv.Rig) {
	app := httptest.NewServer(http.NotFoundHandler())
	defer app.Close()
	loaded := func(name, follow string) string {
		return keyspaceOf(name, "SELECT id FROM product", follow, fmt.Sprintf("loader { url = %q }", app.URL+"/<id>"))
	}
	fs := asReader(t, r)(loaded("bare", "follow {}"), loaded("named", followBlock(`table "product" {}`)))
	fs.has("warning bare follow", "only lists ids", "name each table that the app reads")
	fs.has("ok named follow", "other tables")
}
