package config

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func refusal(t *testing.T, src string) string {
	t.Helper()
	cfg, err := Parse("c.hcl", []byte(src))
	if _, ok := errors.AsType[*Error](err); !ok || cfg != nil {
		t.Fatalf("got %v, want an *Error for:\n%s", err, src)
	}
	return err.Error()
}

func TestEveryProblemIsListedInFileOrder(t *testing.T) {
	equal(t, refusal(t, `keyspace "a" {
		key = "a:{id}"
		ttl = 30
		jiter = "1s"
	}
	scan { max_duty = 10 }
	mysql { dsn = env("STOKER_TEST_UNSET") }`),
		`c.hcl:1: keyspace.a.query: it is required; add it, as in query = "SELECT id, name FROM product"
c.hcl:2: keyspace.a.key: "a:{id}": "{id}" would be taken literally; mark the id's place with <id>
c.hcl:3: keyspace.a.ttl: "30": it has no unit; write "30s" for seconds, or use ms, m, h or d
c.hcl:4: keyspace.a.jiter: there is no such setting here; did you mean "jitter"?
c.hcl:6: scan.max_duty: "10": it is not allowed; use a number from 0.001 to 1
c.hcl:7: mysql.dsn: the environment variable "STOKER_TEST_UNSET" is not set; set it, or give env a default as its second argument`)
}

func TestOneMistakeGivesOneMessageWithItsCure(t *testing.T) {
	top := func(block string) string { return block + "\n" + product("") }
	edit := func(from, to string) string { return strings.Replace(product(""), from, to, 1) }
	for _, tc := range []struct{ src, want string }{
		{mysqlBlock, "keyspace: there is none"},
		{space("a", "a", ""), "mysql.dsn: it is required"},
		{edit(`"30m"`, `"1s"`), `:5: keyspace.product.ttl: "1s": it is too short; use "2s" or more`},
		{edit(`"30m"`, `30m`), ":5: ttl: "},
		{edit(`"30m"`, `“30m”`), ":5: ttl: the line has curly quotes"},
		{edit(`"30m"`, `"30m”`), ":5: ttl: the line has curly quotes"},
		{edit(`"30m"`, `'30m'`), ":5: ttl: text needs double quotes"},
		{edit(`ttl = `, "ttl =\u00a0"), ":5: ttl: the line has a non-breaking space"},
		{edit(`product:`, "product:\u200b"), "invisible character"},
		{edit(`product:`, "\x1b[32mproduct:\x1b[0m"), ":3: syntax: the line has a terminal's colour codes"},
		{edit(`"product" `, ""), "it needs one name"},
		{edit(`"product"`, `"a b"`), "not a valid name"},
		{edit("id FROM", "id, value, t.`expire_time` FROM"), "would look like an envelope"},
		{edit("FROM t", `FROM t\G`), "put pasted SQL between"},
		{product(`ttl = "1h"`), ":6: ttl: it is set twice"},
		{product(`null_ttl = "0s"`), "too short"},
		{product(`jitter = "5 minutes"`), "not a duration"},
		{product(`jitter = "9999d"`), "too long"},
		{product(`query_timeout = "0s"`), `use "100ms" or more`},
		{product(`query_timeout = "1h"`), `use "10m" or less`},
		{product(`jitter = null`), "null is not a value"},
		{product(`mode = logical`), "put text in double quotes"},
		{product(`mode = "logicl"`), `did you mean "logical"?`},
		{product(`order_by = "id"`), `only with shape = "rows"`},
		{product(`json = true`), `only with shape = "value"`},
		{product(`min_qps = 5`), "such as keyspace.product.hotkey"},
		{product(`prewarm = true`), "write prewarm { … }"},
		{product(`hotkeys {}`), `did you mean "hotkey"?`},
		{product("bloom {}\nbloom {}"), "already such a block at line 6"},
		{product(`prewarm { cron = "0 0 30 2 *" }`), "never fires"},
		{product(`hotkey { max_keys = 100001 }`), "from 1 to 100000"},
		{product(`hotkey { max_keys = 1.5 }`), "whole number"},
		{product(`bloom { layout = "redisson" }`), "bloom.name: it is required"},
		{product(`bloom { codec = "string" }`), `only with layout = "redisson"`},
		{product(`busy { below_qps = 6000 }`), "more than above_qps"},
		{product(`busy { null_ttl = "1m" }`), "longer than the keyspace's"},
		{product("format { preset = \"hmdp\" }\nhotkey { promote = \"envelope\" }"), `use "in_place"`},
		{product(`format { time_zone = "+08:00" }`), "IANA name"},
		{product(`format { null_marker = true }`), "false for no marker"},
		{product(`format { value_member = "expire_time" }`), "different names"},
		{product(`format { envelope_members = { value = 1 } }`), "leave it out"},
		{product(`format { row_members = ["a"] }`), "names and values"},
		{product(`format { lock = "stoker:<key>" }`), "Stoker's own keys"},
		{product(`format { lock = "<key>0" }`), `"product:10" would also be an entry`},
		{product("") + space("product", "p:<id>", ""), "taken by the keyspace at line 2"},
		{product("") + space("twin", "product:<id>", ""), `"product:1", and neither pattern is more specific`},
		{product(`format { lock = "lock:<id>" }`) + space("door", "lock:<id>", ""), `"lock:1" would also be an entry of keyspace "door"`},
		{product("") + space("home", "home", "bloom {}"), "a single key has no ids"},
		{top(`redis { addresses = ["localhost"] }`), "not host:port"},
		{top(`redis { addresses = "localhost:6379" }`), "must be a list"},
		{top(`redis { password = file("C:\secrets\redis") }`), "use / in a path"},
		{top(`redis { password = file("secrets\redis") }`), "a backslash in the path"},
		{top("redis {\ntls { ca_file = \"missing.pem\" }\n}"), `"missing.pem": the file cannot be read`},
		{top("redis {\ntls { ca_file = \"config.go\" }\n}"), "holds no certificate"},
		{top("redis {\ntls { cert_file = \"config.go\" }\n}"), "only with key_file"},
		{top(`http { listen = "9466" }`), "not host:port"},
		{top("a = " + strings.Repeat("[", 100_000)), "nested"},
		{top(strings.Repeat("#\n", maxFileBytes)), "c.hcl: the file is larger than 1 MB"},
	} {
		if got := refusal(t, tc.src); !strings.Contains(got, tc.want) || strings.Contains(got, "\n") {
			t.Errorf("got  %.500s\nwant one line with %s", got, tc.want)
		}
	}
}

func TestMessagesHoldNoSecret(t *testing.T) {
	var sources []string
	for _, value := range []string{
		`hunter2`, `"hunter2`, `'hunter2'`, `"${hunter2}"`, `"%{hunter2}"`, `hunter2()`, `"a" hunter2`, `“hunter2”`,
		`["hunter2"]`, `"a\hunter2"`, `{ a = 1 }.hunter2`, `a::hunter2()`, `20242`, "<<hunter2\n",
	} {
		sources = append(sources, product("")+"redis {\npassword = "+value+"\n}\n")
	}
	for _, dsn := range []string{
		"mysql://app:hunter2@db:3306/shop", "jdbc:mysql://db/shop?password=hunter2", "app:hunter2@db:3306/shop",
		"app:hunter2/x@tcp(db)", "app:x/%hunter2@tcp(db)", "app@tcp(db)/shop?parseTime=hunter2", "app:hunter2@tcp(db)/shop?strict=true",
	} {
		sources = append(sources, strings.Replace(product(""), testDSN, dsn, 1))
	}
	sources = append(sources,
		product("")+`redis { addresses = ["redis://:hunter2@cache:6379"] }`,
		product("")+`redis { addresses = ["hunter2@cache:6379"] }`,
		product("")+`redis { pasword = "hunter2" }`,
		product("")+`http { listen = "`+testDSN+`" }`,
	)
	for _, src := range sources {
		if got := refusal(t, src); strings.Contains(got, "hunter2") || strings.Contains(got, "20242") {
			t.Errorf("the secret shows in %s", got)
		}
	}
}

func TestAMissingFileIsAConfigError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.hcl")
	_, err := Load(path)
	if _, ok := errors.AsType[*Error](err); !ok || !strings.HasPrefix(err.Error(), path+": the file cannot be read") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseGivesAConfigOrAnError(f *testing.F) {
	f.Add(product("format { row_members = { a = [1] } }\nprewarm { cron = \"@daily\" }"))
	f.Fuzz(func(t *testing.T, src string) {
		if strings.Contains(src, "file") {
			return // it would read this machine's files
		}
		if cfg, err := Parse("c.hcl", []byte(src)); (cfg == nil) == (err == nil) {
			t.Errorf("got %v and %v", cfg, err)
		}
	})
}
