package infer_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func keyed(t *testing.T) *testenv.Rig {
	return rig(t,
		"CREATE TABLE user (id INT PRIMARY KEY, user_no INT NOT NULL, username VARCHAR(20) NOT NULL, nick VARCHAR(20) NOT NULL, UNIQUE (username))",
		"INSERT INTO user VALUES (1, 2, 'alice', 'Al'), (2, 1, 'bob', 'Bo')",
		"CREATE TABLE sys_config (config_id INT PRIMARY KEY, config_key VARCHAR(20) NOT NULL, config_value VARCHAR(20) NOT NULL)",
		"INSERT INTO sys_config VALUES (1, 'skin', 'blue'), (2, 'captcha', 'true')",
		"CREATE TABLE price (tenant_id INT, sku VARCHAR(20), cents INT NOT NULL, PRIMARY KEY (tenant_id, sku))",
		"INSERT INTO price VALUES (7, 'red', 100), (7, 'a:b', 250), (8, 'red', 300)",
		"CREATE TABLE member (id INT PRIMARY KEY, team INT NOT NULL, person INT NOT NULL, role VARCHAR(20) NOT NULL, UNIQUE (team, person))",
		"INSERT INTO member VALUES (1, 10, 20, 'owner'), (2, 10, 21, 'guest')",
		"CREATE TABLE plan (id BINARY(16) PRIMARY KEY, name VARCHAR(20) NOT NULL)",
		"INSERT INTO plan VALUES (X'00112233445566778899aabbccddeeff', 'free')")
}

const uuid, swapped, digits = "00112233-4455-6677-8899-aabbccddeeff", "44556677-2233-0011-8899-aabbccddeeff", "00112233445566778899aabbccddeeff"

func TestTheKeysColumnsAreFound(t *testing.T) {
	t.Parallel()
	allMatch(t, keyed(t), []sample{{
		name: "a username that the entries repeat", table: "user", key: "user:<id>",
		entries:  map[string]any{"user:alice": `{"id":1,"username":"alice"}`, "user:bob": `{"id":2,"username":"bob"}`},
		settings: []string{`id_column = "username"`},
		guesses:  "null_marker",
	}, {
		name: "a username that only an index has", table: "user", key: "user:<id>",
		entries:  map[string]any{"user:alice": "Al", "user:bob": "Bo"},
		settings: []string{`id_column = "username"`, `2 of 2 sampled keys have a row by "username"`},
		guesses:  "id_column null_marker",
	}, {
		name: "a number that is also some row's primary key", table: "user", key: "user:<id>",
		entries:  map[string]any{"user:2": `{"id":1,"userNo":2}`, "user:1": `{"id":2,"userNo":1}`},
		settings: []string{`id_column = "user_no"`, "no index"},
		guesses:  "id_column null_marker",
	}, {
		name: "JSON strings under a column with no index", table: "sys_config", key: "sys_config:<id>",
		entries:  map[string]any{"sys_config:skin": `"blue"`, "sys_config:captcha": `"true"`},
		settings: []string{`id_column = "config_key"`, "JSON_QUOTE(CAST(`config_value` AS CHAR))"},
		guesses:  "id_column null_marker",
	}, {
		name: "named parts, under Go's names", table: "price", key: "price_<tenantId>:<sku>",
		entries:  map[string]any{"price_7:red": `{"TenantID":7,"Sku":"red","Cents":100}`, "price_7:a:b": `{"TenantID":7,"Sku":"a:b","Cents":250}`},
		settings: []string{`key = "price_<tenantid>:<sku>"`},
		guesses:  "null_marker",
	}, {
		name: "<id> beside a named part", table: "price", key: "price:<tenant_id>:<id>",
		entries:  map[string]any{"price:7:red": `{"cents":100}`, "price:8:red": `{"cents":300}`},
		settings: []string{`id_column = "sku"`},
		guesses:  "null_marker",
	}, {
		name: "a primary key of two columns", table: "price", key: "price:<id>",
		entries:  map[string]any{"price:7:red": "100", "price:7:a:b": "250"},
		settings: []string{`key = "price:<tenant_id>:<sku>"`, `shape = "value"`},
		guesses:  "counters null_marker",
	}, {
		name: "a unique index in another order", table: "member", key: "member:<id>",
		entries:  map[string]any{"member:20_10": hash{"team": "10", "person": "20", "role": "owner"}, "member:21_10": hash{"team": "10", "person": "21", "role": "guest"}},
		settings: []string{`key = "member:<person>_<team>"`, "integer_ids = true"},
	}, {
		name: "a hash without the key's columns", table: "price", key: "price:<tenant_id>:<sku>",
		entries:  map[string]any{"price:7:red": hash{"cents": "100"}, "price:8:red": hash{"cents": "300"}},
		settings: []string{`omit_fields = ["tenant_id", "sku"]`, "# counters = []"},
		guesses:  "counters",
	}, {
		name: "a UUID", table: "plan", key: "plan:<id>",
		entries:  map[string]any{"plan:" + uuid: `{"id":"` + uuid + `","name":"free"}`},
		settings: []string{`id_format = "uuid"`, "\"SELECT `id`, `name` FROM"},
		guesses:  "null_marker",
	}, {
		name: "a swapped UUID", table: "plan", key: "plan:<id>",
		entries:  map[string]any{"plan:" + swapped: `{"id":"` + swapped + `","name":"free"}`},
		settings: []string{`id_format = "uuid_swapped"`},
		guesses:  "null_marker",
	}, {
		name: "hex in a hash", table: "plan", key: "plan:<id>",
		entries:  map[string]any{"plan:" + digits: hash{"id": digits, "name": "free"}},
		settings: []string{`id_format = "hex"`},
	}, {
		name: "a binary id that nothing spells", table: "plan", key: "plan:<id>",
		settings: []string{`# id_format = ""`},
		guesses:  "id_format null_marker query ttl",
	}})
}

func TestKeysThatLeadToNoRowGetTheirCause(t *testing.T) {
	t.Parallel()
	r := keyed(t)
	for _, c := range []struct {
		table, key, cached string
		misused            bool
		want               string
	}{
		{"user", "user:<id>", "user:carol", false, "name the id's column with --id-column"},
		{"user", "user:<id>", "user:9", false, `none of the 1 sampled keys has a row with its id in "id"`},
		{"plan", "plan:<id>", "plan:" + strings.ToUpper(uuid), false, "in the lower case of"},
		{"price", "price:<id>", "other", true, `--key "price:<tenant_id>:<sku>"`},
		{"price", "price:<shop>:<sku>", "other", true, "no column for the key's part <shop>"},
		{"price", "price:<tenant_id>:<tenantId>", "other", true, "the same column"},
	} {
		_, err := sample{table: c.table, key: c.key, entries: map[string]any{c.cached: "secret"}}.run(t, r)
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, infer.ErrInput) != c.misused || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", c.cached, err, c.want)
		}
	}
}

func TestALargeTableIsNotReadByAColumnWithNoIndex(t *testing.T) {
	t.Parallel()
	const ten = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	r := rig(t, "CREATE TABLE user (id INT AUTO_INCREMENT PRIMARY KEY, username VARCHAR(20) NOT NULL, nick VARCHAR(20) NOT NULL)",
		"INSERT INTO user VALUES (1, 'alice', 'Al')",
		"INSERT INTO user (username, nick) SELECT 'x', 'x' FROM "+ten+" a, "+ten+" b, "+ten+" c, "+ten+" d")
	for value, want := range map[string]string{`{"id":1,"username":"alice"}`: `"username", on which no index`, "Al": "--id-column"} {
		_, err := sample{table: "user", key: "user:<id>", entries: map[string]any{"user:alice": value}}.run(t, r)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
