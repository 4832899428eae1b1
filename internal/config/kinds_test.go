package config

import (
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
)

const pageURL = `url = "http://127.0.0.1:8080/page/<id>"`

// page is a whole config with a loader, and no mysql block.
func page(inLoader, more string) string {
	return "keyspace \"page\" {\nkey = \"page:<id>\"\nloader {\n" + inLoader + "\n}\n" + more + "\n}\n"
}

func TestALoaderNeedsNoMySQLAndWritesNoMarkerThatItsAppWasNotSaidToRead(t *testing.T) {
	cfg := mustParse(t, page(pageURL, "ttl = \"1h\"\nhotkey {}"))
	ks := cfg.Keyspaces[0]
	equal(t, cfg.Sources(), nil)
	equal(t, []any{ks.Format.Storage, ks.Format.NoNullMarker, ks.Hotkey.Wrap}, []any{codec.Opaque, true, false})
	for _, stated := range []string{`mode = "logical"`, `json = true`, `format { preset = "stoker" }`, `format { null_marker = "NULL_OBJECT" }`} {
		f := mustParse(t, page(pageURL, "ttl = \"1h\"\n"+stated)).Keyspaces[0].Format
		equal(t, []any{stated, f.NullMarker, f.NoNullMarker}, []any{stated, "NULL_OBJECT", false})
	}
}

func TestEachKeyspaceTakesTheSettingsOfItsSource(t *testing.T) {
	sources := "source \"crm\" {\ndsn = \"" + testDSN + "\"\nquery_timeout = \"9s\"\n}\nsource \"unused\" { dsn = \"" + testDSN + "\" }\n"
	onCRM := space("b", "b:<id>", "source = \"crm\"\nfollow {}")
	cfg := mustParse(t, sources+product("")+onCRM)
	equal(t, []string{cfg.Sources()[0].Block(), cfg.Sources()[1].Block()}, []string{"mysql", "source.crm"})
	equal(t, cfg.Followed(), cfg.Sources()[1:])
	equal(t, []time.Duration{cfg.All[0].QueryTimeout, cfg.All[1].QueryTimeout}, []time.Duration{5 * time.Second, 9 * time.Second})
	equal(t, len(mustParse(t, sources+onCRM).Sources()), 1)
}

func TestACombinationThatCannotWorkSaysWhy(t *testing.T) {
	const ttl, app, hash = "ttl = \"1h\"\n", pageURL + "\nwrites = \"app\"", "shape = \"hash\"\n"
	twoParts := func(more string) string { return mysqlBlock + space("price", "price:<tenant>:<sku>", more) }
	for _, tc := range []struct{ src, want string }{
		{page("", ttl), "loader.url: it is required"},
		{page(pageURL, ""), "ttl: it is required"},
		{page(`url = "http://<id>.example/?token=hunter2"`, ttl), "stands in its host"},
		{page(`url = "http://app:hunter2@127.0.0.1/<id>"`, ttl), "send those in headers"},
		{page(pageURL+"\ntls {}", ttl), "only to an https URL"},
		{page(pageURL+"\nheaders = [\"hunter2\"]", ttl), "it must be names and text"},
		{page(pageURL+"\nheaders = { \"Token: hunter2\" = \"\" }", ttl), "that HTTP forbids"},
		{page(pageURL+"\nheaders = { Token = \"hunter2\\r\\nX: y\" }", ttl), "line break"},
		{page(pageURL, ttl+"prewarm {}"), "a loader cannot list the ids"},
		{page(pageURL, ttl+"bloom {}"), "a loader cannot list the ids"},
		{page(pageURL, ttl+hash), "the loader's response is the value"},
		{page(pageURL, ttl+"mode = \"logical\"\njson = false"), "an envelope holds the loader's response as JSON"},
		{page(pageURL, ttl+`hotkey { promote = "envelope" }`), "only JSON and text can have an envelope"},
		{page(pageURL, ttl+`source = "crm"`), "only with a query or follow"},
		{page(pageURL, ttl+`id_format = "uuid"`), "only with a query or follow"},
		{page(pageURL, ttl+"follow {}") + mysqlBlock, "it has to name the tables"},
		{page(pageURL, ttl+`query = "SELECT id FROM t"`), "mysql.dsn: it is required"},
		{page(app, ttl), "the app decides what a key holds and for how long"},
		{page(app, "hotkey {}"), "no key can be refreshed before it expires"},
		{page(app, "audit {}"), "no value to compare"},
		{page(app, "follow {\naction = \"refresh\"\ntable \"t\" {}\n}") + mysqlBlock, "an app fills only a key that is missing"},
		{product(hash + `mode = "logical"`), "a hash has no envelope"},
		{product(hash + `max_stale = "1h"`), "a hash has no envelope"},
		{product(hash + `null_ttl = "1s"`), "a hash has no null marker"},
		{product(hash + `format { null_marker = "" }`), "a hash has no null marker"},
		{product(hash + `hotkey { promote = "envelope" }`), "only JSON and text can have an envelope"},
		{product(`shape = "list"`), `loader { writes = "app" }`},
		{product(`source = "crm"`), "there is no such source"},
		{product("") + `source "crm" {}`, "source.crm.dsn: it is required"},
		{product("") + `source { dsn = "` + testDSN + `" }`, "it needs one name"},
		{product("id_format = \"uuid\"\ninteger_ids = true"), "integer_ids = false"},
		{twoParts(`id_column = "code"`), "any other part names its column"},
		{twoParts("bloom {\nlayout = \"redisson\"\nname = \"f\"\n}"), "is not a long"},
		{twoParts("bloom {\nlayout = \"redisson\"\nname = \"f\"\nelement = \"key\"\nparts = 16\n}"), "Redisson reads its filter from one string"},
		{twoParts("bloom { parts = 0 }"), "1024"},
		{twoParts("bloom { parts = 1025 }"), "1024"},
	} {
		_, err := Parse("c.hcl", []byte(tc.src))
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") || strings.Count(err.Error(), "c.hcl:") != 1 {
			t.Errorf("%s\ngot %v, want one problem with %q", tc.src, err, tc.want)
		}
	}
}

func TestTenantsKeyspacesMayShareAPrefixAndAnOddKeyBelongsToNeither(t *testing.T) {
	all := mustParse(t, mysqlBlock+space("user", "t:<tenant>:user:<id>", "")+space("order", "t:<tenant>:order:<id>", "")).All
	user, _ := all.Owner("t:acme:user:1")
	order, _ := all.Owner("t:acme:order:1")
	odd, _ := all.Owner("t:acme:user:1:order:2")
	if user != all[0] || order != all[1] || odd != nil {
		t.Errorf("got the owners %v, %v and %v", user, order, odd)
	}
}
