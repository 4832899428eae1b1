package infer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig runs some statements in a new database.
func rig(t *testing.T, statements ...string) *testenv.Rig {
	r := testenv.New(t, unused)
	for _, statement := range statements {
		r.DB.Do(statement)
	}
	return r
}

const unused = `keyspace "unused" {
	key   = "unused"
	query = "SELECT 1"
	ttl   = "1h"
}`

// shops has three rows, which were made at 08:00 on 1 January and 1 July 2030 and at no known time.
func shops(t *testing.T) *testenv.Rig {
	r := rig(t)
	r.DB.Do(`CREATE TABLE shop (id BIGINT PRIMARY KEY, name VARCHAR(50) NOT NULL, type_id INT NOT NULL, avg_price DECIMAL(8,2) NOT NULL,
		create_time DATETIME, is_open TINYINT(1) NOT NULL, tags TEXT NOT NULL, opened DATE NOT NULL, KEY (type_id)) CHARSET utf8mb4`)
	r.DB.Do(`INSERT INTO shop VALUES (1, '茶馆', 7, 19.90, '2030-01-01 08:00:00', 1, '["a"]', '2020-02-03'),
		(2, 'Café', 7, 25, '2030-07-01 08:00:00', 0, '[]', '2020-02-02'),
		(9007199254740993123, 'Deli', 8, 0.5, NULL, 1, '["b", "c"]', '2020-02-01')`)
	return r
}

const long = "9007199254740993123"

// cache writes shop:1, shop:2, the long id and shop:404, as far as there are values. The words in capitals
// become an expiry in 29.5 minutes.
func cache(t *testing.T, r *testenv.Rig, ttl time.Duration, values ...string) {
	testenv.Must(t, r.App.FlushAll(t.Context()).Err())
	shanghai, err := time.LoadLocation("Asia/Shanghai")
	testenv.Must(t, err)
	end := time.Now().Add(29*time.Minute + 30*time.Second).In(shanghai)
	expiries := strings.NewReplacer("SECONDS", fmt.Sprint(end.Unix()), "MILLIS", fmt.Sprint(end.UnixMilli()), "LONG", long,
		"ARRAY", fmt.Sprintf(end.Format("[2006,1,2,%d,4,5]"), end.Hour()), "SPACED", end.Format(`"2006-01-02 15:04:05"`))
	for i, value := range values {
		testenv.Must(t, r.App.Set(t.Context(), "shop:"+[]string{"1", "2", long, "404"}[i], expiries.Replace(value), ttl).Err())
	}
}

func options(r *testenv.Rig) infer.Options {
	return infer.Options{Redis: r.Config.Redis, DSN: r.DB.DSN, Table: "shop", Key: "shop:<id>"}
}

func wrap(format string, values ...string) (wrapped []string) {
	for _, value := range values {
		wrapped = append(wrapped, fmt.Sprintf(format, value))
	}
	return wrapped
}

// check audits the cache under a draft, and compares the draft's settings and guesses.
func check(t *testing.T, r *testenv.Rig, draft infer.Result, settings []string, guesses string) audit.Report {
	t.Helper()
	cfg, err := config.Parse("config.hcl", []byte(draft.Config))
	testenv.Must(t, err)
	report, err := audit.Run(t.Context(), audit.Options{Store: r.Store, Source: r.MySQL.Table(cfg.Keyspaces[0]), Keyspace: cfg.Keyspaces[0], MaxDuty: 1})
	testenv.Must(t, err)
	text := strings.Join(strings.Fields(draft.Config), " ")
	for _, setting := range settings {
		if !strings.Contains(text, setting) {
			t.Errorf("the draft lacks %s", setting)
		}
	}
	var guessed []string
	for _, guess := range draft.Unsure {
		guessed = append(guessed, strings.Split(guess, ":")[0])
	}
	if slices.Sort(guessed); strings.Join(guessed, " ") != guesses || strings.Count(text, "# UNSURE:") != len(guessed) {
		t.Errorf("unsure of %q, want %q", guessed, guesses)
	}
	if strings.Contains(text, "茶馆") {
		t.Error("the draft holds a cached value")
	}
	if t.Failed() {
		t.Log(draft.Config)
	}
	return report
}

func TestDraftMatchesTheCache(t *testing.T) {
	t.Parallel()
	r := shops(t)
	hutool := []string{
		`{"typeId":7,"avgPrice":19.9,"createTime":1893456000000,"name":"茶馆","id":1}`,
		`{"typeId":7,"avgPrice":25,"createTime":1909094400000,"name":"Café","id":2}`,
		`{"typeId":8,"avgPrice":0.5,"name":"Deli","id":LONG}`,
	}
	names := []string{`{"id":1,"name":"茶馆"}`, `{"id":2,"name":"Café"}`, `{"id":LONG,"name":"Deli"}`}
	for _, c := range []struct {
		name     string
		ttl      time.Duration
		values   []string
		with     func(*infer.Options)
		settings []string
		guesses  string
	}{{
		name: "stoker",
		values: append(wrap(`{"expire_time": SECONDS.25, "value": %s}`,
			`{"id": 1, "name": "\u8336\u9986", "create_time": "2030-01-01T08:00:00-05:00"}`,
			`{"id": 2, "name": "Caf\u00e9", "create_time": "2030-07-01T12:00:00.000Z"}`,
			`{"id": LONG, "name": "Deli", "create_time": null}`), "NULL_OBJECT"),
		settings: []string{`preset = "stoker" lock = "shop:<id>:updating"`, `mode = "logical"`, `ttl = "30m"`, `"America/New_York" }`,
			"\"SELECT `id`, `name`, `create_time` FROM `shop`\""},
	}, {
		name:     "hmdp",
		values:   append(wrap(`{"data":%s,"expireTime":MILLIS}`, hutool...), ""),
		settings: []string{`preset = "hmdp" lock = "lock:shop:<id>"`, `"Asia/Shanghai" }`, "restore = true", "} prewarm {}"},
	}, {
		name:     "hmdp's plain form",
		ttl:      10 * time.Minute,
		values:   append(slices.Clone(hutool), ""),
		settings: []string{`mode = "ttl"`, `ttl = "10m"`, `preset = "plain"`, `null_marker = ""`, `"camel_case"`, `nulls = "omit"`, "# prewarm"},
	}, {
		name:     "cachedata",
		ttl:      90 * time.Minute,
		values:   append(wrap(`{"loading":false,"data":%s,"expireTime":MILLIS}`, names[:2]...), `{"loading":true,"data":`+names[2]+`,"expireTime":MILLIS}`),
		settings: []string{`preset = "cachedata" lock = "reload:shop:<id>"`, `max_stale = "2h"`},
	}, {
		name: "Jackson with type tags",
		values: wrap(`{"@class":"a.Box${x}","goodUntil":ARRAY,"item":{"@class":"a.Shop",%s}}`,
			`"id":1,"avgPrice":"19.90","createTime":[2030,1,1,8,0],"open":true,"tags":["a"],"opened":[2020,2,3]`,
			`"id":2,"avgPrice":"25.00","createTime":[2030,7,1,8,0],"open":false,"tags":[],"opened":[2020,2,2]`,
			`"id":LONG,"avgPrice":"0.5","createTime":null,"open":true,"tags":["b","c"],"opened":[2020,2,1]`),
		with: func(o *infer.Options) { o.Zone = "Asia/Shanghai" },
		settings: []string{`value_member = "item"`, `expiry_member = "goodUntil"`, `expiry = "array"`, `times = "array"`, `ttl = "30m"`,
			`{ "@class" = "a.Box$${x}" }`, `row_members = { "@class" = "a.Shop" }`, `decimals = "text"`, `booleans = ["open"]`, `json_columns = ["tags"]`},
		guesses: "null_marker restore",
	}, {
		name: "Jackson's default typing",
		ttl:  time.Hour,
		values: wrap(`{"@class":"a.Shop",%s]}`, `"id":1,"avgPrice":["java.math.BigDecimal",19.90`,
			`"id":2,"avgPrice":["java.math.BigDecimal",25.00`, `"id":LONG,"avgPrice":["java.math.BigDecimal",0.5`),
		settings: []string{"CONCAT(", `json_columns = ["avg_price"]`},
		guesses:  "null_marker",
	}, {
		name: "an expiry without a zone",
		values: wrap(`{"data":%s,"expireTime":SPACED}`,
			`{"id":1,"createTime":"2030-01-01T08:00"}`, `{"id":2,"createTime":"2030-07-01T08:00:00.000"}`),
		settings: []string{`expiry = "text"`, `times = "iso"`, `# time_zone = ""`, `ttl = "30m"`},
		guesses:  "null_marker nulls restore time_zone ttl",
	}, {
		name:     "times of one season",
		ttl:      time.Hour,
		values:   []string{`{"id":1,"create_time":1893484800}`},
		settings: []string{`times = "seconds"`, `time_zone = "UTC"`, `"Europe/London"`},
		guesses:  "null_marker nulls time_zone",
	}, {
		name: "Go's own names, renamed columns and numbers as text",
		values: []string{
			`{"ID":1,"Title":"茶馆","TypeID":"7","Opened":"2020-02-03","CreateTime":"2030-01-01T08:00:00+08:00"}`,
			`{"ID":2,"Title":"Café","TypeID":"7","Opened":"2020-02-02","CreateTime":"2030-07-01T08:00:00+08:00"}`,
			`{"ID":LONG,"Title":"Deli","TypeID":"8","Opened":"2020-02-01","CreateTime":null}`, "*"},
		settings: []string{"`name` AS `Title`", "CAST(`type_id` AS CHAR) AS `TypeID`", "CAST(`opened` AS CHAR)", `null_marker = "*"`},
		guesses:  "ttl",
	}, {
		name:     "one column",
		ttl:      time.Minute,
		values:   []string{"茶馆", "Café", "Deli", "NULL_OBJECT"},
		settings: []string{`shape = "value"`, "SELECT `id`, `name` FROM", `ttl = "1m"`},
	}, {
		name:     "one number in an envelope",
		values:   wrap(`{"value":%s,"expire_time":SECONDS}`, "19.9", "25", "0.5"),
		settings: []string{`shape = "value"`, "`avg_price`", "json = true", "may take a missing key for a missing row", "restore = false"},
		guesses:  "restore",
	}, {
		name:     "nothing cached",
		settings: []string{"`is_open`, `tags`, `opened` FROM"},
		guesses:  "null_marker query ttl",
	}} {
		t.Run(c.name, func(t *testing.T) {
			cache(t, r, c.ttl, c.values...)
			want := len(c.values)
			opts := options(r)
			if c.with != nil {
				c.with(&opts)
			}
			draft, err := infer.Run(t.Context(), opts)
			testenv.Must(t, err)
			if report := check(t, r, draft, c.settings, c.guesses); report.Matching != want || !report.Sound() {
				t.Errorf("%s %v, want %d matching\n%s", report, report.Examples, want, draft.Config)
			}
		})
	}
}

func TestArraysGetTheirOrder(t *testing.T) {
	t.Parallel()
	r := shops(t)
	r.DB.Do("INSERT INTO shop SELECT 3, 'Bar', 7, 20, NULL, 1, '', opened FROM shop WHERE id = 1")
	r.App.Set(t.Context(), "shop:7", `[{"id":2,"typeId":7,"avgPrice":25},{"id":3,"typeId":7,"avgPrice":20},{"id":1,"typeId":7,"avgPrice":19.9}]`, time.Hour)
	opts := options(r)
	opts.IDColumn = "TYPE_ID"
	draft, err := infer.Run(t.Context(), opts)
	testenv.Must(t, err)
	if report := check(t, r, draft, []string{`shape = "rows"`, `id_column = "type_id"`, "order_by = \"`avg_price` DESC\""}, "null_marker"); report.Matching != 1 {
		t.Error(report)
	}
}

func TestColumnThatIsAlwaysNullIsInDoubt(t *testing.T) {
	t.Parallel()
	r := shops(t)
	r.App.Set(t.Context(), "shop:"+long, `{"id":`+long+`,"name":"Deli"}`, time.Hour)
	draft, err := infer.Run(t.Context(), options(r))
	testenv.Must(t, err)
	if report := check(t, r, draft, []string{`"create_time": NULL in every sampled row`}, "null_marker query"); report.Matching != 1 {
		t.Error(report)
	}
}

func TestWhatNoDraftCanMatchIsSaid(t *testing.T) {
	t.Parallel()
	r := shops(t)
	cache(t, r, time.Hour, `{"id":1,"name":"茶馆","distance":1.5,"v":2}`, `{"id":2,"name":"Café","distance":4,"v":2}`)
	draft, err := infer.Run(t.Context(), options(r))
	testenv.Must(t, err)
	check(t, r, draft, []string{`0 matching, 2 stale`, `"distance" differ`, `no column for "distance"`, `{ "v" = 2 }`, "# preset"},
		"null_marker preset query row_members")
	if draft.Obstacle == nil {
		t.Error("nothing is said against the draft")
	}
}

func TestSerializedKeysAreNamed(t *testing.T) {
	t.Parallel()
	r := shops(t)
	r.App.Set(t.Context(), "\xac\xed\x00\x05t\x00\x06shop:1", "x", 0)
	if _, err := infer.Run(t.Context(), options(r)); err == nil || !strings.Contains(err.Error(), "its key is JDK-serialized") {
		t.Errorf("got %v", err)
	}
}
