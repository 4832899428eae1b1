package mysql_test

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

var tenants = []string{
	"CREATE TABLE tenant (id INT PRIMARY KEY, name VARCHAR(9))",
	"CREATE TABLE price (tenant INT, sku VARCHAR(9), tax_id INT, uid BINARY(16), PRIMARY KEY (tenant, sku))",
	"CREATE TABLE offer (shop INT, code VARCHAR(9), PRIMARY KEY (shop, code))",
	"CREATE TABLE tax (tenant INT, id INT, rate INT, PRIMARY KEY (tenant, id))",
}

var byTenant = keyed("k:<tenant>:<sku>")

func TestATableThatHoldsOnlySomePartsIsGivenAnIDsQuery(t *testing.T) {
	f := setUp(t, tenants...)
	for query, want := range map[string]string{
		"SELECT * FROM price":                           "price.tenant,sku",
		"SELECT code AS sku, shop AS tenant FROM offer": "offer.shop,code",
		"SELECT p.* FROM price p LEFT JOIN offer o ON o.shop = p.tenant AND o.code = p.sku":     "offer.shop,code price.tenant,sku",
		"SELECT p.*, t.name FROM price p JOIN tenant t ON t.id = p.tenant":                      "price.tenant,sku +tenant(SELECT tenant, sku FROM price WHERE tenant IN (<id>))",
		"SELECT p.*, x.rate FROM price p JOIN tax x ON x.tenant = p.tenant AND x.id = p.tax_id": "price.tenant,sku +tax(SELECT tenant, sku FROM price WHERE tax_id IN (<id>))",
	} {
		c := f.coverage(query, nil, byTenant)
		if got := f.summary(c); got != want || c.Complete() == strings.Contains(want, "+") || c.IDs != "integers,any" {
			t.Errorf("%s\n got %s\nwant %s\ngaps %q, ids %q", query, got, want, c.Gaps, c.IDs)
		}
	}
}

func TestBlocksAreComparedWithEachPart(t *testing.T) {
	f := setUp(t, tenants...)
	type blocks = []keyspace.FollowedTable
	const named = "SELECT p.*, t.name FROM price p JOIN tenant t ON t.id = p.tenant"
	price, ids := keyspace.FollowedTable{Name: "price"}, []string{"SELECT tenant, sku FROM price WHERE tenant IN (", ")"}
	for _, c := range []struct {
		query  string
		blocks blocks
		gaps   []string
	}{
		{"", blocks{price, {Name: "offer", Columns: []string{"SHOP", "code"}}}, nil},
		{"", blocks{{Name: "tax"}}, []string{`no column "sku"; name the columns of the key's parts`}},
		{named, blocks{price, {Name: "tenant", Columns: []string{"id"}, IDs: ids}}, nil},
		{named, blocks{price, {Name: "tenant"}}, []string{`no column "tenant"`, "holds only some parts"}},
		{named, blocks{price, {Name: "tenant", Columns: []string{"name", "id"}}}, []string{"holds only some parts"}},
		{"SELECT * FROM price", blocks{{Name: "price", Columns: []string{"sku", "tenant"}}}, []string{`write it as table "price" { columns = ["tenant", "sku"] }`}},
		{"SELECT tenant, UPPER(sku) AS sku FROM price", blocks{price}, []string{"computes its id"}},
		{"SELECT t.id AS tenant, o.code AS sku FROM tenant t, offer o", blocks{{Name: "tenant", Columns: []string{"id"}, IDs: ids}},
			[]string{"no table holds every part", "FROM (SELECT t.id AS tenant, o.code AS sku FROM tenant t, offer o) AS q WHERE `sku` IN (<code>)"}},
	} {
		got := f.coverage(c.query, c.blocks, byTenant).Gaps
		same := len(got) == len(c.gaps)
		for i := 0; same && i < len(got); i++ {
			same = strings.Contains(got[i].Error(), c.gaps[i])
		}
		if !same {
			t.Errorf("%s with %v:\n got %q\nwant %q", c.query, c.blocks, got, c.gaps)
		}
	}
	for partition, want := range map[string]bool{"tenant": true, "sku, tenant": false} {
		if c := f.coverage("SELECT tenant, sku, COUNT(*) OVER (PARTITION BY "+partition+") n FROM price", nil, byTenant); c.Ranked != want {
			t.Errorf("partitioned by %s: ranked is %v", partition, c.Ranked)
		}
	}
}

func TestAnIDFormatNeedsABinaryColumnToFollow(t *testing.T) {
	f := setUp(t, tenants...)
	price := []keyspace.FollowedTable{{Name: "price"}}
	if c := f.coverage("", price, keyed("k:<tenant>:<uid>"), formatted(keyspace.UUID)); !c.Complete() || c.IDs != "integers,formatted" {
		t.Errorf("got the gaps %q and the ids %q", c.Gaps, c.IDs)
	}
	if c := f.coverage("", price, byTenant, formatted(keyspace.UUID)); len(c.Gaps) != 1 || !strings.Contains(c.Gaps[0].Error(), "remove id_format") {
		t.Errorf("got the gaps %q", c.Gaps)
	}
}

func TestALoadersCoverageIsCompleteOnlyForTheIDsOfItsQuery(t *testing.T) {
	f := setUp(t, tenants...)
	loader := func(ks *keyspace.Keyspace) { ks.Loader = &keyspace.Loader{} }
	blocks := []keyspace.FollowedTable{{Name: "tenant"}, {Name: "tax", Columns: []string{"tenant"}}}
	for query, want := range map[string]bool{"": false, "SELECT id FROM tenant": true} {
		if c := f.coverage(query, blocks, loader); c.Complete() != want || c.Gaps != nil || f.summary(c) != "tax.tenant tenant.id" {
			t.Errorf("%q: complete is %v, with %s and the gaps %q", query, c.Complete(), f.summary(c), c.Gaps)
		}
	}
}
