package config

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

func TestFollowBlocksReachTheirFields(t *testing.T) {
	equal(t, mustParse(t, product("")).Keyspaces[0].Follow, nil)
	equal(t, mustParse(t, product("follow {}")).Keyspaces[0].Follow, &keyspace.Follow{})
	equal(t, mustParse(t, product(`follow {
		action = "delete"
		table "product" {}
		table "shop_*.sku_*" { columns = ["product_id"] }
		table "`+"`my.db`.`category`"+`" {
			ids = <<-SQL
				SELECT id FROM product WHERE category_id in( <id> ) -- both
				OR 'a?' = 'b' OR old_category IN (<ID>);
			SQL
		}
	}`)).Keyspaces[0].Follow, &keyspace.Follow{Delete: true, Tables: []keyspace.FollowedTable{
		{Name: "product"},
		{Schema: "shop_*", Name: "sku_*", Columns: []string{"product_id"}},
		{Schema: "my.db", Name: "category", Columns: []string{"ID"}, IDs: []string{
			"SELECT id FROM product WHERE category_id in(", ") OR 'a?' = 'b' OR old_category IN (", ")",
		}},
	}})
}

func deleteOnly(more string) string {
	return mysqlBlock + "keyspace \"user\" {\nkey = \":1:user:<id>\"\n" + more + "\n}\n"
}

const deletesUsers = "follow {\naction = \"delete\"\ntable \"auth_user\" {}\n}\n"

func TestAKeyspaceThatOnlyDeletesNeedsNoQuery(t *testing.T) {
	cfg := mustParse(t, deleteOnly(deletesUsers)+space("product", "product:<id>", ""))
	equal(t, len(cfg.All), 2)
	equal(t, cfg.Keyspaces, cfg.All[1:])
	equal(t, cfg.All.Followed(), cfg.All[:1])
}

func TestAMistakeInFollowNamesItsCure(t *testing.T) {
	table := func(block string) string { return product("follow {\n" + block + "\n}") }
	for _, tc := range []struct{ src, want string }{
		{deleteOnly(`follow { action = "delete" }`), "it has to name the tables"},
		{deleteOnly(deletesUsers + `ttl = "1h"`), "user.ttl: it applies only with a query"},
		{deleteOnly(deletesUsers + `bloom {}`), "user.bloom: it applies only with a query"},
		{deleteOnly("ttl = \"1h\"\nfollow {}"), "query: it is required"},
		{table(`action = "invalidate"`), "there is no such choice"},
		{table(`table {}`), "it needs one name"},
		{table(`table "a.b.c" {}`), "is not a table's name"},
		{table("table \"product\u00a0\" {}"), "is not a table's name"},
		{table(`table "orders_%" {}`), "end it in *"},
		{table(`table "*_orders" {}`), "end it in *"},
		{table(`table "sku" { columns = "product_id" }`), "it must be a list"},
		{table(`table "sku" { columns = ["a", "b"] }`), "the one column"},
		{mysqlBlock + space("p", "p:<a>:<b>", "follow {\ntable \"t\" { columns = [\"a\"] }\n}"), `each part of the key, in order, like ["a", "b"]`},
		{table(`table "sku" { watch = [] }`), "it must name the columns"},
		{table(`table "sku" { watch = ["a", " "] }`), "it must name the columns"},
		{table(`table "sku" { except = ["sku"] }`), "ends in *"},
		{table(`table "sku_*" { except = ["shop.sku_old"] }`), "not some of the block's tables"},
		{table(`table "sku_*" { except = ["sku_*"] }`), "not some of the block's tables"},
		{table(`table "sku" { column = ["a"] }`), "columns"},
		{table("table \"sku\" {\ncolumns = [\"a\"]\nids = \"SELECT 1 WHERE 1 IN (<a>)\"\n}"), "keep one of the two"},
		{table(`table "c" { ids = "SELECT id FROM p WHERE c = <id>" }`), "IN (<id>)"},
		{table(`table "c" { ids = "SELECT id FROM p -- WHERE c IN (<id>)" }`), "IN (<id>)"},
		{table(`table "c" { ids = "SELECT id FROM p WHERE a IN (<a>) AND b IN (<b>)" }`), "two columns"},
		{table(`table "c" { ids = "DELETE FROM p WHERE a IN (<a>)" }`), "Stoker only reads"},
		{mysqlBlock + space("top", "top", "follow {\ntable \"t\" { columns = [\"id\"] }\n}"), "only with an <id> in key"},
	} {
		if got := refusal(t, tc.src); !strings.Contains(got, tc.want) || strings.Contains(got, "\n") {
			t.Errorf("got  %.500s\nwant one line with %s", got, tc.want)
		}
	}
}
