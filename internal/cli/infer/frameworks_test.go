package infer_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// hash is the fields of a Redis hash.
type hash = map[string]string

// sample is a cache that init drafts, such that every entry matches.
type sample struct {
	name       string
	table, key string
	with       func(*infer.Options)
	lasting    bool           // the entries have no TTL
	entries    map[string]any // each a string or a hash
	settings   []string
	guesses    string
}

func (s sample) run(t *testing.T, r *testenv.Rig) (infer.Result, error) {
	testenv.Must(t, r.App.FlushAll(t.Context()).Err())
	for key, value := range s.entries {
		if fields, ok := value.(hash); ok {
			testenv.Must(t, r.App.HSet(t.Context(), key, fields).Err())
		} else {
			testenv.Must(t, r.App.Set(t.Context(), key, value, 0).Err())
		}
		if !s.lasting {
			testenv.Must(t, r.App.Expire(t.Context(), key, time.Hour).Err())
		}
	}
	opts := options(r)
	opts.Table, opts.Key = s.table, s.key
	if s.with != nil {
		s.with(&opts)
	}
	return infer.Run(t.Context(), opts)
}

func allMatch(t *testing.T, r *testenv.Rig, samples []sample) {
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			draft, err := s.run(t, r)
			testenv.Must(t, err)
			if draft.Unwritable != "" {
				t.Fatal(draft.Unwritable)
			}
			report := check(t, r, draft, s.settings, s.guesses)
			if report.Matching != len(s.entries) || !report.Sound() || draft.Obstacle != nil {
				t.Errorf("%s %v, want %d matching\n%s", report, report.Examples, len(s.entries), draft.Config)
			}
		})
	}
}

// items has a row with a value in each column, one with odd text, and one with every NULL. Their zone is Shanghai's.
func items(t *testing.T) *testenv.Rig {
	return rig(t, `CREATE TABLE item (id BIGINT PRIMARY KEY, kind INT(4) ZEROFILL NOT NULL, label VARCHAR(50), city VARCHAR(20) CHARSET latin1, price DECIMAL(8,2),
			weight FLOAT, at DATETIME, seen DATETIME(3), born DATE, sold BIT(1), tags TEXT, owner BINARY(16), KEY (kind)) CHARSET utf8mb4`,
		`INSERT INTO item VALUES
			(1, 7, '茶馆', 'Köln', 19.90, 1.1, '2018-09-29 13:55:30', '2030-01-01 08:00:05.120', '2020-02-03', 1, '["a"]', X'00112233445566778899aabbccddeeff'),
			(2, 7, CONCAT('a"b', CHAR(92 USING utf8mb4), '😀'), 'Rome', 0, 2, '2030-07-01 08:00:00', '2030-07-01 08:00:00', '2020-02-02', 0, '[]', X'ffeeddccbbaa99887766554433221100'),
			(3, 8, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`)
}

const odd = `"a\"b\\😀"`

func TestWhatSerializersWrapIsBuiltInTheQuery(t *testing.T) {
	t.Parallel()
	allMatch(t, items(t), []sample{{
		name: "Jackson's wrapper arrays", table: "item", key: "item::<id>",
		entries: map[string]any{
			"item::1": `["com.example.Item",{"id":1,"kind":7,"label":"茶馆","city":"Köln","price":["java.math.BigDecimal",19.90],"weight":1.1,"at":["java.util.Date",1538200530000],
				"seen":[2030,1,1,8,0,5,120000000],"born":[2020,2,3],"sold":true,"tags":["java.util.ArrayList",["a"]]}]`,
			"item::2": `["com.example.Item",{"id":2,"kind":7,"label":` + odd + `,"city":"Rome","price":["java.math.BigDecimal",0.00],"weight":2.0,"at":["java.util.Date",1909094400000],
				"seen":[2030,7,1,8,0],"born":[2020,2,2],"sold":false,"tags":["java.util.ArrayList",[]]}]`,
			"item::3": `["com.example.Item",{"id":3,"kind":8,"label":null,"city":null,"price":null,"weight":null,"at":null,"seen":null,"born":null,"sold":null,"tags":null}]`,
			"item::4": codec.SpringNull,
		},
		settings: []string{`shape = "value"`, `'["com.example.Item",'`, "since 1991-09-15"},
		guesses:  "query",
	}, {
		name: "wrapper arrays without NULLs, with text for times and ids", table: "item", key: "item::<id>",
		entries: map[string]any{
			"item::1": `["a.Item$Row",{"id":"1","at":["java.util.Date","2018-09-29 13:55:30"],"seen":"2030-01-01T08:00:05.12","price":"19.90","owner":"ABEiM0RVZneImaq7zN3u/w=="}]`,
			"item::3": `["a.Item$Row",{"id":"3"}]`,
		},
		guesses: "null_marker",
	}, {
		name: "a class that no entry shows", table: "item", key: "item::<id>",
		entries:  map[string]any{"item::3": `["a.Item",{"id":3,"price":null}]`},
		settings: []string{`no sampled entry has a value for "price"`},
		guesses:  "null_marker query",
	}, {
		name: "Spring's generic serializer", table: "item", key: "item::<id>",
		entries: map[string]any{
			"item::1": `{"@class":"a.Item","id":1,"at":["java.util.Date",1538200530000],"seen":"2030-01-01T08:00:05.12"}`,
			"item::3": `{"@class":"a.Item","id":3,"at":null,"seen":null}`,
			"item::4": codec.SpringNull,
		},
		settings: []string{`json_columns = ["at"]`, `times = "iso"`, `null_marker = { hex = "aced0005`},
		guesses:  "query",
	}, {
		name: "JSON strings", table: "item", key: "label:<id>",
		entries:  map[string]any{"label:1": `"\u8336\u9986"`, "label:2": odd},
		settings: []string{"JSON_QUOTE(", "json = true"},
		guesses:  "null_marker",
	}, {
		name: "one number with its class", table: "item", key: "price:<id>",
		entries: map[string]any{"price:1": `["java.math.BigDecimal",19.90]`, "price:2": `["java.math.BigDecimal",0.00]`},
		guesses: "null_marker",
	}, {
		name: "one boolean", table: "item", key: "sold:<id>",
		entries:  map[string]any{"sold:1": "true", "sold:2": "false"},
		settings: []string{`booleans = ["sold"]`},
		guesses:  "null_marker",
	}, {
		name: "Go's zero values for NULL", table: "item", key: "item:<id>",
		entries: map[string]any{"item:1": `{"id":1,"label":"茶馆","weight":1.1,"sold":true}`, "item:3": `{"id":3,"label":"","weight":0,"sold":false}`},
		guesses: "null_marker",
	}, {
		name: "times in two styles", table: "item", key: "item:<id>",
		entries: map[string]any{
			"item:1": `{"id":1,"at":1538200530,"seen":"2030-01-01T08:00:05.120"}`,
			"item:3": `{"id":3,"at":null,"seen":null}`,
		},
		with:    func(o *infer.Options) { o.Zone = "Asia/Singapore" },
		guesses: "null_marker query",
	}, {
		name: "a row without its id", table: "item", key: "item:<id>",
		entries: map[string]any{"item:1": `{"city":"Köln","it's \\ ${x}?":1}`, "item:3": `{"city":null,"it's \\ ${x}?":1}`},
		guesses: "null_marker query",
	}})
}

func TestTextThatIsNotJSONCannotAddMembers(t *testing.T) {
	t.Parallel()
	r := items(t)
	s := sample{table: "item", key: "item:<id>", entries: map[string]any{"item:1": `["a.Item",{"id":1,"tags":["a"]}]`, "item:3": `["a.Item",{"id":3,"tags":null}]`}}
	draft, err := s.run(t, r)
	testenv.Must(t, err)
	r.DB.Do(`UPDATE item SET tags = '[],"admin":true' WHERE id = 1`)
	if report := check(t, r, draft, nil, "null_marker"); report.Matching != 1 || report.Skipped != 1 {
		t.Error(report)
	}
}

func TestEnvelopesThatRedisExpiresGetAWarning(t *testing.T) {
	t.Parallel()
	r := shops(t)
	cache(t, r, 29*time.Minute+30*time.Second, `{"value":{"id":1,"name":"茶馆"},"expires":MILLIS}`, `{"value":{"id":2,"name":"Café"},"expires":MILLIS}`)
	draft, err := infer.Run(t.Context(), options(r))
	testenv.Must(t, err)
	if report := check(t, r, draft, []string{`expiry_member = "expires"`, "Stoker refreshes every envelope, read or not"}, "mode null_marker"); report.Matching != 2 {
		t.Error(report)
	}
}

func TestTheValueOfDeletedRowsIsNoMarker(t *testing.T) {
	t.Parallel()
	r := items(t)
	draft, err := sample{table: "item", key: "city:<id>", entries: map[string]any{"city:2": "Rome", "city:8": "Rome", "city:9": "Rome"}}.run(t, r)
	testenv.Must(t, err)
	if strings.Contains(draft.Config, "Rome") || draft.Audit.Matching != 1 || draft.Audit.Orphaned != 2 {
		t.Error(draft.Config)
	}
}

func TestHashesAreDrafted(t *testing.T) {
	t.Parallel()
	allMatch(t, items(t), []sample{{
		name: "Spring Data", table: "item", key: "item:<id>",
		entries: map[string]any{
			"item:1": hash{"_class": "a.Item", "id": "1", "label": "茶馆", "price": "19.9", "weight": "1.1", "sold": "1", "at": "1538200530000", "seen": "1893456005120"},
			"item:2": hash{"_class": "a.Item", "id": "2", "label": `a"b\😀`, "price": "0.00", "weight": "2.0", "sold": "0", "at": "1909094400000", "seen": "1909094400000"},
			"item:3": hash{"_class": "a.Item", "id": "3"},
		},
		settings: []string{`shape = "hash"`, `row_members = { "_class" = "a.Item" }`, `times = "milliseconds"`, `"Asia/Shanghai"`},
		guesses:  "counters shape",
	}, {
		name: "renamed fields and booleans", table: "item", key: "item:<id>",
		entries: map[string]any{
			"item:1": hash{"ID": "1", "title": "茶馆", "isSold": "true", "at": "2018-09-29T13:55:30", "born": "2020-02-03", "tags": `["a"]`},
			"item:2": hash{"ID": "2", "title": `a"b\😀`, "isSold": "false", "at": "2030-07-01T08:00", "born": "2020-02-02", "tags": "[]"},
		},
		settings: []string{"`label` AS `title`", `booleans = ["isSold"]`, `times = "iso"`},
	}, {
		name: "empty text for NULL", table: "item", key: "item:<id>",
		entries: map[string]any{
			"item:1": hash{"id": "1", "label": "茶馆", "price": "19.90", "at": "2018-09-29 13:55:30", "sold": "true"},
			"item:3": hash{"id": "3", "label": "", "price": "", "at": "", "sold": ""},
		},
	}, {
		name: "no TTL", table: "item", key: "item:<id>", lasting: true,
		entries:  map[string]any{"item:1": hash{"id": "1", "kind": "7"}},
		settings: []string{"HINCRBY"},
		guesses:  "counters key ttl",
	}})
}

func TestDeletedRowsAreLeftOut(t *testing.T) {
	t.Parallel()
	for declaration, states := range map[string][2]string{
		"deleted_at DATETIME":            {"NULL", "'2030-01-01'"},
		"is_deleted TINYINT(1) NOT NULL": {"0", "1"},
		"deleted BIT(1) NOT NULL":        {"0", "1"},
		"delete_time INT":                {"NULL", "1893456000"},
		"del_flag CHAR(1)":               {"'0'", "'2'"},
		"isDeleted ENUM('N', 'Y')":       {"'N'", "'Y'"},
	} {
		t.Run(declaration, func(t *testing.T) {
			r := rig(t, "CREATE TABLE post (id INT PRIMARY KEY, "+declaration+")",
				"INSERT INTO post VALUES (1, "+states[0]+"), (2, "+states[1]+")")
			name := strings.Fields(declaration)[0]
			allMatch(t, r, []sample{{
				name: "left out", table: "post", key: "post:<id>",
				entries:  map[string]any{"post:1": `{"id":1}`, "post:2": "NULL_OBJECT"},
				settings: []string{"FROM `post` WHERE", `by its name, "` + name + `" marks deleted rows`},
				guesses:  map[bool]string{false: "query", true: "query query"}[states[0] == "NULL"],
			}, {
				name: "cached", table: "post", key: "post:<id>",
				entries:  map[string]any{"post:2": `{"id":2}`},
				settings: []string{"FROM `post`\"", "the sample has entries for such rows"},
				guesses:  "null_marker query",
			}})
		})
	}
}
