package follow_test

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAKeyOfTwoPartsFollowsItsRowAndItsTenant(t *testing.T) {
	w := newWorld(t, `keyspace "price" {
		key   = "price:<tenant>:<sku>"
		ttl   = "1h"
		shape = "value"
		counters = []
		query = "SELECT tenant, sku, cents * t.rate AS cents FROM price JOIN tenant t ON t.name = tenant"
		`+exactFilter+`
		follow {
			table "price" {}
			table "tenant" { ids = "SELECT tenant, sku FROM price WHERE tenant IN (<name>)" }
		}
	}`)
	w.DB.Do("CREATE TABLE tenant (name VARCHAR(9) PRIMARY KEY, rate INT)")
	w.DB.Do("CREATE TABLE price (tenant VARCHAR(9), sku VARCHAR(9), cents INT, PRIMARY KEY (tenant, sku))")
	w.DB.Do("INSERT INTO tenant VALUES ('a', 1), ('a:b', 1), ('z', 1)")
	w.DB.Do("INSERT INTO price VALUES ('a', 'b:c', 1), ('a:b', 'c', 2), ('a', 'd', 3), ('z', 'd', 4)")
	w.set("price:a:b:c", "1")
	w.set("price:a:d", "3")
	w.set("price:z:d", "untouched")
	w.start()
	testenv.Eventually(t, "the filter to be in use", func() bool { return w.answer("price:no:row") == filter.Absent })

	w.DB.Do("UPDATE price SET cents = 20 WHERE tenant = 'a:b'")
	w.catchUp()
	if n := w.record().Keys; n != 0 {
		t.Errorf("a row that has no key named %d", n)
	}
	w.DB.Do("UPDATE tenant SET rate = 10 WHERE name IN ('a', 'a:b')")
	w.await("price:a:b:c", "10")
	w.await("price:a:d", "30")

	w.DB.Session("SET binlog_row_image = MINIMAL", "UPDATE price SET sku = 'e' WHERE tenant = 'a' AND sku = 'd'")
	w.await("price:a:d", w.Keyspace.Format.NullMarker)
	testenv.Eventually(t, "the filter to have the new key", func() bool { return w.answer("price:a:e") == filter.Maybe })
	w.want("price:z:d", "untouched")
	w.wantNoResync()
}

func TestABinaryIDIsFollowedAsItsText(t *testing.T) {
	const id, stored = "6ccd780c-baba-1026-9564-5b8c65600000", "x'6ccd780cbaba102695645b8c65600000'"
	w := newWorld(t, `keyspace "plan" {
		key       = "plan:<id>"
		id_format = "uuid"
		ttl       = "1h"
		query     = "SELECT id, name FROM plan"
		follow {}
	}
	keyspace "page" {
		key       = "page:<id>"
		id_format = "uuid"
		follow {
			action = "delete"
			table "plan" {}
			table "product" { ids = "SELECT id FROM plan WHERE product_id IN (<id>)" }
		}
	}`)
	w.DB.Do("CREATE TABLE plan (id BINARY(16) PRIMARY KEY, name VARCHAR(9), product_id INT)")
	w.DB.Do("INSERT INTO plan VALUES (" + stored + ", 'old', 1)")
	w.set("plan:"+id, `{"id":"`+id+`","name":"old"}`)
	w.set("page:"+id, "old")
	w.start()

	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.await("page:"+id, absent)
	w.DB.Do("UPDATE plan SET name = 'new'")
	w.await("plan:"+id, `{"id":"`+id+`","name":"new"}`)
	w.wantNoResync()
}

func TestAChangeToABinaryIDsRowDeletesItsKeyWithNoQuery(t *testing.T) {
	w := newWorld(t, `keyspace "page" {
		key       = "page:<shop>:<id>"
		id_format = "hex"
		follow {
			action = "delete"
			table "plan" { columns = ["owner", "uid"] }
		}
	}`)
	w.DB.Do("CREATE TABLE plan (uid BINARY(2) PRIMARY KEY, owner INT)")
	for _, key := range []string{"page:1:ab00", "page:2:ab00"} {
		w.set(key, "old")
	}
	w.start()
	w.DB.Do("INSERT INTO plan VALUES (x'ab00', 1)")
	w.await("page:1:ab00", absent)
	w.want("page:2:ab00", "old")
	if kinds := w.record().IDs; !kinds.Admits(w.Keyspace, "2:ab00") || kinds.Admits(w.Keyspace, "2:ab00:cart") || kinds.Admits(w.Keyspace, "x:ab00") {
		t.Errorf("a resync would go by %q", kinds)
	}
}
