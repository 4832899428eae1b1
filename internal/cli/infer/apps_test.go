package infer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// app is a schema and a cache in the manner of some real apps, and what bare init should make of each pattern.
type app struct {
	name    string
	tables  []string       // statements
	entries map[string]any // each a string, a hash or a set
	lasting bool           // the entries have no TTL
	want    map[string]string
}

// set is the members of a Redis set.
type set []string

// numbered repeats some entries for the numbers 1 to 4, which stand in for #.
func numbered(forms map[string]any) map[string]any {
	entries := map[string]any{}
	for i := 1; i <= 4; i++ {
		fill := strings.NewReplacer("#", fmt.Sprint(i)).Replace
		for key, value := range forms {
			if text, ok := value.(string); ok {
				value = fill(text)
			}
			entries[fill(key)] = value
		}
	}
	return entries
}

// rows writes an INSERT of the numbers 1 to n, likewise.
func rows(n int, table, form string) string {
	all := make([]string, n)
	for i := range all {
		all[i] = "(" + strings.ReplaceAll(form, "#", fmt.Sprint(i+1)) + ")"
	}
	return "INSERT INTO " + table + " VALUES " + strings.Join(all, ", ")
}

// outcomes runs bare init, and each command that it suggests. For each pattern it returns the action, the table and the keyspace's block, or why it is left out.
func (a app) outcomes(t *testing.T, r *testenv.Rig) map[string]string {
	for _, statement := range a.tables {
		r.DB.Do(statement)
	}
	testenv.Must(t, r.App.FlushAll(t.Context()).Err())
	for key, value := range a.entries {
		switch value := value.(type) {
		case hash:
			testenv.Must(t, r.App.HSet(t.Context(), key, value).Err())
		case set:
			testenv.Must(t, r.App.SAdd(t.Context(), key, []string(value)).Err())
		default:
			testenv.Must(t, r.App.Set(t.Context(), key, value, 0).Err())
		}
		if !a.lasting {
			testenv.Must(t, r.App.Expire(t.Context(), key, time.Hour).Err())
		}
	}
	found, _, reasons := discovered(t, infer.Options{Redis: r.Config.Redis, DSN: r.DB.DSN})
	outcomes := map[string]string{}
	for pattern, reason := range reasons {
		outcomes[pattern] = "left out: " + reason
	}
	for _, left := range found.LeftOut {
		for _, hint := range left.Try {
			told, err := infer.Run(t.Context(), infer.Options{Redis: r.Config.Redis, DSN: r.DB.DSN, Table: hint.Table, Key: hint.Key, IDColumn: hint.IDColumn})
			testenv.Must(t, err)
			_, err = config.Parse("config.hcl", []byte(told.Config))
			testenv.Must(t, err)
		}
	}
	for _, d := range found.Drafted {
		if d.Audit.Skipped > 0 {
			t.Errorf("%s: %s", d.Pattern, d.Audit)
		}
		_, block, _ := strings.Cut(found.Config, "keyspace \""+d.Name+"\" {")
		block, _, _ = strings.Cut(block, "\n}")
		outcomes[d.Pattern] = fmt.Sprintf("%s %s; %s", d.Follow, d.Table, strings.Join(strings.Fields(block), " "))
	}
	if found.Config != "" {
		cfg, err := config.Parse("config.hcl", []byte(found.Config))
		testenv.Must(t, err)
		for i, ks := range cfg.All {
			if deletes := found.Drafted[i].Follow == infer.Deletes; ks.DeletesChanged() != deletes || ks.Prewarm != nil {
				t.Errorf("the summary and the draft disagree\n%s", found.Config)
			}
		}
	}
	return outcomes
}

var goods = []string{
	"CREATE TABLE maker (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)", rows(4, "maker", "#, 'Maker #'"),
	"CREATE TABLE good (id INT PRIMARY KEY, title VARCHAR(20) NOT NULL, maker_id INT NOT NULL)", rows(4, "good", "#, 'Lamp #', 5 - #"),
	"CREATE TABLE variant (id INT PRIMARY KEY, good_id INT NOT NULL, colour VARCHAR(20) NOT NULL)", rows(4, "variant", "1#, #, 'shade #'"),
}

// permissions has no index but the primary keys. Its users 1 and 2 have rows whose ids are their own.
var permissions = []string{
	"CREATE TABLE acl_user (id INT PRIMARY KEY, login VARCHAR(20) NOT NULL)", rows(4, "acl_user", "#, 'user#'"),
	"CREATE TABLE acl_role (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)", rows(4, "acl_role", "#, 'Role #'"),
	"CREATE TABLE acl_menu (id INT PRIMARY KEY, path VARCHAR(20) NOT NULL, permission VARCHAR(20) NOT NULL, parent_id INT NOT NULL)",
	"INSERT INTO acl_menu VALUES (1, '/shop', 'shop:menu:see', 0), (2, '/shop/goods', 'shop:good:list', 1), (103, '/shop/goods/new', 'shop:good:add', 2)",
	"CREATE TABLE acl_user_role (id INT PRIMARY KEY, user_id INT NOT NULL, role_id INT NOT NULL)",
	"INSERT INTO acl_user_role VALUES (1, 1, 2), (2, 2, 3)",
	"CREATE TABLE acl_role_menu (id INT PRIMARY KEY, role_id INT NOT NULL, menu_id INT NOT NULL)",
	"INSERT INTO acl_role_menu VALUES (1, 2, 1), (2, 2, 2), (3, 3, 2), (4, 3, 103), (5, 1, 1)",
}

var accounts = []string{
	"CREATE TABLE user (id INT PRIMARY KEY, mobile CHAR(11) NOT NULL UNIQUE, version INT NOT NULL)", rows(4, "user", "100#, '1380000000#', 70#"),
	`CREATE TABLE user_auth (id INT PRIMARY KEY, user_id INT NOT NULL, auth_type VARCHAR(9) NOT NULL, auth_key VARCHAR(20) NOT NULL, version INT NOT NULL,
		UNIQUE (auth_type, auth_key))`, rows(4, "user_auth", "100#, 100#, 'system', '1380000000#', 70#"),
}

// idle is as long as what an RMapCache puts before a value.
var idle = strings.Repeat("\x00", 16)

var apps = []app{{
	name: "small tables with no index on the key's column", lasting: true,
	tables: []string{
		"CREATE TABLE app_setting (no INT PRIMARY KEY, title VARCHAR(20) NOT NULL, code VARCHAR(30) NOT NULL, content VARCHAR(20) NOT NULL)",
		rows(14, "app_setting", "#, 'Setting #', CONCAT('app.login.', REPEAT('x', #)), 'blue #'"),
		"CREATE TABLE staff (id INT PRIMARY KEY, login VARCHAR(20) NOT NULL, nick VARCHAR(20) NOT NULL)", "INSERT INTO staff VALUES (1, 'root', 'The boss')",
	},
	entries: func() map[string]any {
		entries := map[string]any{"shop:staff:root": `["a.Staff",{"id":1,"login":"root","nick":"The boss"}]`}
		for i := 1; i <= 14; i++ {
			entries["app_setting:app.login."+strings.Repeat("x", i)] = fmt.Sprintf(`"blue %d"`, i)
		}
		return entries
	}(),
	want: map[string]string{"app_setting:<id>": `refreshes app_setting; … id_column = "code"`, "shop:staff:<id>": `refreshes staff; … id_column = "login"`},
}, {
	name: "values that no query writes", tables: goods,
	entries: numbered(map[string]any{
		"variants:#":   `[{"@type":"a.Variant","id":1#L,"goodId":#L,"colour":"shade #"}]`,
		"maker:#":      "\x1f\x8b\x08\x00#",
		"draft:good:#": "\x1f\x8b\x08\x00#",
		"good:#":       `{"id":#,"title":"LAMP #","makerId":#}`,
		"hash:good:#":  hash{"title": "Lamp 1", "likes": "3"},
	}),
	want: map[string]string{
		"variants:<id>":   `deletes variant; … table "variant" { columns = ["good_id"] }`,
		"maker:<id>":      "deletes maker; … UNSURE: only the key's name and its ids tie",
		"draft:good:<id>": "left out: … too little else", "good:<id>": "left out: … do not agree", "hash:good:<id>": "left out",
	},
}, {
	name: "the same with no TTL", tables: goods, lasting: true,
	entries: numbered(map[string]any{"variants:#": `[{"@type":"a.Variant","id":1#L,"goodId":#L,"colour":"shade #"}]`}),
	want:    map[string]string{"variants:<id>": "left out: … with no TTL … [{variant variants:<id> good_id}]"},
}, {
	name: "a row within a response, and Go's Null types", tables: goods,
	entries: numbered(map[string]any{
		"good:#": `{"code":200,"data":{"id":#,"title":"Lamp #"}}`, "maker:#": `{"Id":#,"Name":{"String":"Maker #","Valid":true}}`,
	}),
	want: map[string]string{"good:<id>": "deletes good", "maker:<id>": "deletes maker"},
}, {
	name: "a guess at envelopes, which come due whatever follow does", tables: goods, lasting: true,
	entries: numbered(map[string]any{"good:#": `{"data":{"id":#,"title":"Lamp #","onSale":true},"expireTime":4102444800000}`}),
	want:    map[string]string{"good:<id>": "left out: … would rest on a guess at row_members"},
}, {
	name: "a guess at the format", tables: goods,
	entries: numbered(map[string]any{"good:#": `{"id":#,"title":"Lamp #","onSale":true}`, "maker:#": `{"id":#,"name":"Maker #"}`}),
	want:    map[string]string{"good:<id>": `deletes good; … "onSale"`, "maker:<id>": "refreshes maker"},
}, {
	name: "ids that two tables share", tables: accounts,
	entries: numbered(map[string]any{
		"cache:userAuth:authType:authKey:system:1380000000#": `{"Id":100#,"UserId":100#,"AuthType":"system","AuthKey":"1380000000#","Version":70#}`,
		"cache:user:id:100#": `{"Id":100#,"Mobile":"1380000000#","Version":70#}`,
		"revision:100#":      `{"Version":70#}`,
	}),
	want: map[string]string{
		"cache:userAuth:authType:authKey:<authtype>:<authkey>": "refreshes user_auth", "cache:user:id:<id>": "refreshes user;",
		"revision:<id>": `left out: a tie: … "user" by id … "user_auth" by id`,
	},
}, {
	name: "lists of ids", tables: permissions,
	entries: map[string]any{
		"user_role_ids:1": `["java.util.HashSet",[2]]`, "user_role_ids:2": `["java.util.HashSet",[["java.lang.Long",3]]]`, "user_role_ids:4": `["java.util.HashSet",[]]`,
		"menu_role_ids:1": `["java.util.HashSet",[1,2]]`, "menu_role_ids:2": `["java.util.HashSet",[3,2]]`,
		"permission_menu_ids:shop:good:list": "[2]", "permission_menu_ids:shop:menu:see": "[1]",
		"menu_children_ids:1": "[2,103]", "menu_children_ids:2": "[103]",
	},
	want: map[string]string{
		"user_role_ids:<id>":       `deletes acl_user_role; … { columns = ["user_id"] }`,
		"menu_role_ids:<id>":       `deletes acl_role_menu; … { columns = ["menu_id"] }`,
		"permission_menu_ids:<id>": `deletes acl_menu; … { columns = ["permission"] }`,
		"menu_children_ids:*":      `deletes acl_menu; … table "acl_menu" {}`,
	},
}, {
	name: "a list through two link tables, among many that lead elsewhere",
	tables: func() []string {
		tables := append(slices.Clone(permissions), "ALTER TABLE acl_menu ADD kind_id INT")
		for i := range 30 {
			tables = append(tables, fmt.Sprintf("CREATE TABLE a%d_kind (id INT PRIMARY KEY, owner_id INT) ENGINE MEMORY", i))
		}
		return tables
	}(),
	entries: map[string]any{
		"acl:menuList:1": `["java.util.ArrayList",[["a.Menu",{"id":1,"path":"/shop"}],["a.Menu",{"id":2,"path":"/shop/goods"}]]]`,
		"acl:menuList:2": `["java.util.ArrayList",[["a.Menu",{"id":2,"path":"/shop/goods"}],["a.Menu",{"id":103,"path":"/shop/goods/new"}]]]`,
	},
	want: map[string]string{"acl:menuList:<id>": "deletes acl_user_role; … table \"acl_menu\" { ids = … t2.`menu_id` IN (<id>)\" } " +
		"table \"acl_role\" { ids = … table \"acl_role_menu\" { ids = … IN (<role_id>)\" } table \"acl_user_role\" { columns = [\"user_id\"] }"},
}, {
	name: "a row with its parent and its children", tables: goods,
	entries: map[string]any{
		"good:1": `{"id":1,"title":"Lamp 1","makerName":"Maker 4","variants":[{"id":11,"colour":"shade 1"}]}`,
		"good:2": `{"id":2,"title":"Lamp 2","makerName":"Maker 3","variants":[{"id":12,"colour":"shade 2"}]}`,
	},
	want: map[string]string{"good:<id>": "deletes good; … table \"good\" { columns = [\"id\"] } " +
		"table \"maker\" { ids = \"SELECT t0.`id` FROM `good` t0 WHERE t0.`maker_id` IN (<id>)\" } table \"variant\" { columns = [\"good_id\"] } }"},
}, {
	name: "keys with a free part", tables: goods,
	entries: numbered(map[string]any{
		"good:#:320": `{"id":#,"title":"Lamp #"}`, "good:#:640": `{"id":#,"title":"Lamp #"}`,
		"maker:77:#": `{"id":#,"name":"Maker #"}`, "maker:78:#": `{"id":#,"name":"Maker #"}`,
		"variant:1#:320": `{"id":1#,"colour":"shade #"}`, "variant:1#:640": `{"id":1#,"colour":"shade #"}`, "variant:1#:views": "9#",
		"goodList::#":     `{"total":4,"records":[{"id":#,"title":"Lamp #"},{"id":4,"title":"Lamp 4"}]}`,
		"recent:goods:7#": `[{"id":#,"title":"Lamp #"}]`,
		"makers":          `[{"id":1,"name":"Maker 1"},{"id":2,"name":"Maker 2"}]`,
	}),
	want: map[string]string{
		"good:<id>:*": "deletes good", "maker:*:<id>": "deletes maker", "goodList::*": `deletes good; … UNSURE: no column or join … table "good" {}`,
		"makers":          "deletes maker",
		"variant:<a>:<b>": `left out: … also fits keys that may hold something else, such as "variant:11:views"`, "variant:<id>:views": "left out",
		"recent:goods:<id>": "left out: … may keep nowhere else",
	},
}, {
	name: "fields of a hash", tables: goods,
	entries: map[string]any{
		"goods":                          hash{`["java.lang.Long",1]`: idle + `{"id":1,"title":"Lamp 1"}`, `["java.lang.Long",2]`: idle + `{"id":2,"title":"Lamp 2"}`},
		"redisson__timeout__set:{goods}": set{"1"},
		"shop:makers":                    hash{`"Maker 1"`: `{"id":1,"name":"Maker 1"}`, `"Maker 2"`: `{"id":2,"name":"Maker 2"}`, `"Maker 3"`: `{"id":3,"name":"Maker 3"}`},
	},
	want: map[string]string{
		"goods":       `deletes good; … field = "<id>" … table "good" { columns = ["id"] }`,
		"shop:makers": "left out: … fields of a hash; and with no TTL … [{maker shop:makers name}]", "redisson__timeout__set:{goods}": "left out: … []",
	},
}, {
	name: "django-cacheops", tables: goods,
	entries: numbered(map[string]any{"conj:good:id=#": set{"q:1"}, "schemes:good": set{"id"}}),
	want:    map[string]string{"conj:good:id=<id>": "left out: django-cacheops' own sets … []", "schemes:good": "left out: … []"},
}, {
	name: "a soft-delete column",
	tables: []string{
		"CREATE TABLE post (id INT PRIMARY KEY, title VARCHAR(20) NOT NULL, deleted BIT(1) NOT NULL)", rows(4, "post", "#, 'Post #', 0"),
	},
	entries: numbered(map[string]any{"post:#": `{"id":#,"title":"Post #","deleted":false}`}),
	want:    map[string]string{"post:<id>": "refreshes post; … WHERE `deleted` = 0"},
}, {
	name: "a column of JSON that is empty in some rows",
	tables: []string{
		"CREATE TABLE team (id INT PRIMARY KEY, title VARCHAR(20) NOT NULL, rooms VARCHAR(20) NOT NULL)",
		"INSERT INTO team VALUES (1, 'Team 1', '[1]'), (2, 'Team 2', ''), (3, 'Team 3', '[3]')",
	},
	entries: map[string]any{
		"team:1": `{"id":1,"title":"Team 1","rooms":[1]}`, "team:2": `{"id":2,"title":"Team 2","rooms":null}`,
		"typed:team:2": `["a.Team",{"id":2,"title":"Team 2","rooms":null}]`, "typed:team:3": `["a.Team",{"id":3,"title":"Team 3","rooms":[3]}]`,
	},
	want: map[string]string{"team:<id>": "refreshes team; … NULLIF(`rooms`, '')", "typed:team:<id>": "refreshes team; … NULLIF(`rooms`, '')"},
}, {
	name: "the keys of one tenant among several",
	tables: []string{
		"CREATE TABLE desk (id INT PRIMARY KEY, title VARCHAR(20) NOT NULL, tenant_id INT NOT NULL, state INT NOT NULL)", rows(4, "desk", "#, 'Desk #', 7, 2"),
	},
	entries: numbered(map[string]any{"desk:7:#": `{"id":#,"title":"Desk #"}`, "api:2:desk:#": `{"id":#,"title":"Desk #"}`}),
	want:    map[string]string{"desk:*:<id>": `deletes desk; … { columns = ["id"] }`, "api:2:desk:<id>": "refreshes desk"},
}, {
	name: "several databases",
	tables: []string{
		"CREATE TABLE home (id INT PRIMARY KEY, title VARCHAR(20) NOT NULL)", rows(4, "home", "#, 'Home #'"),
		"CREATE DATABASE billing", "CREATE TABLE billing.payment (id INT PRIMARY KEY, serial VARCHAR(20) NOT NULL)", rows(4, "billing.payment", "#, 'PAY-#'"),
		"CREATE DATABASE staging", "CREATE TABLE staging.home (PRIMARY KEY (id)) SELECT * FROM home",
	},
	entries: numbered(map[string]any{"home:#": `{"id":#,"title":"Home #"}`, "payment:#": `{"id":#,"serial":"PAY-#"}`}),
	want:    map[string]string{"home:<id>": "refreshes home;", "payment:<id>": `refreshes billing.payment; … table "billing.payment"`},
}}

func TestCachesLikeThoseOfRealApps(t *testing.T) {
	t.Parallel()
	server := testenv.MySQL(t, servers.Binlog()...)
	for _, a := range apps {
		t.Run(a.name, func(t *testing.T) {
			outcomes := a.outcomes(t, testenv.With(t, testenv.DatabaseOn(t, server), redisconn.Standalone, unused))
			for pattern, outcome := range outcomes {
				want, expected := a.want[pattern]
				rest := outcome
				for piece := range strings.SplitSeq(want, " … ") {
					var found bool
					_, rest, found = strings.Cut(rest, piece)
					expected = expected && found
				}
				if !expected {
					t.Errorf("%s\n got %s\nwant %s", pattern, outcome, want)
				}
			}
			if len(outcomes) != len(a.want) {
				t.Errorf("got %d patterns, want %d", len(outcomes), len(a.want))
			}
		})
	}
}
