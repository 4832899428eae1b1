package infer_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// leavesToApp expects a draft that names what was found and only deletes.
func leavesToApp(t *testing.T, draft infer.Result, found string) {
	t.Helper()
	cfg, err := config.Parse("config.hcl", []byte(draft.Config))
	testenv.Must(t, err)
	ks := cfg.All[0]
	if !strings.Contains(draft.Unwritable, found) || !strings.Contains(draft.Config, found) || ks.Follow == nil || !ks.Follow.Delete || ks.Loads() {
		t.Errorf("want %s, and only deletes\n%s", found, draft.Config)
	}
	if strings.Contains(draft.Config+draft.Unwritable, "secret") {
		t.Errorf("the draft holds a cached value\n%s", draft.Config)
	}
}

func TestWhatNoQueryCanWriteIsLeftToTheApp(t *testing.T) {
	t.Parallel()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...))
	r := testenv.With(t, db, redisconn.Standalone, unused)
	db.Do("CREATE TABLE shop (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL)")
	db.Do("INSERT INTO shop VALUES (1, 'a'), (2, 'b')")
	db.Do("CREATE TABLE price (tenant BINARY(2), sku VARCHAR(20), cents INT, PRIMARY KEY (tenant, sku))")
	db.Do("INSERT INTO price VALUES (X'ab01', 'red', 1)")

	const doubted = true
	for _, c := range []struct {
		found   string
		value   any
		doubted bool
	}{
		{"a Python pickle", "\x80\x05\x95\x0a\x00\x00\x00\x00\x00\x00\x00\x8c\x06secret\x94.", false},
		{"PHP-serialized", `a:1:{s:4:"name";s:6:"secret";}`, false},
		{"igbinary", "\x00\x00\x00\x02\x11\x06secret", false},
		{"MessagePack", "\x81\xa4name\xa6secret", false},
		{"JDK-serialized", "\xac\xed\x00\x05t\x00\x06secret", false},
		{"fastjson", `{"@type":"a.Shop","id":12L,"name":"secret"}`, false},
		{"compressed with gzip", "\x1f\x8b\x08\x00secret", false},
		{"HTML", "<div>secret</div>", false},
		{"JSON encoded twice", `"{\"name\":\"secret\"}"`, false},
		{"JSON encoded twice", `{"data":"{\"name\":\"secret\"}","expireTime":1893456000000}`, false},
		{"a hash in which a field is JDK-serialized", hash{"name": "\xac\xed\x00\x05t\x00\x06secret"}, false},
		{`a hash that has the key's column "id" in another form`, hash{"id": `["java.lang.Long",1]`, "name": `"secret"`}, false},
		{"a list that has a Java class", `["java.util.ArrayList",[{"id":1,"name":"secret"}]]`, false},
		{"a hash whose fields are not the table's columns", hash{"secret": "3"}, doubted},
		{"JSON whose members are neither", `{"secret":200}`, doubted},
		{"neither a row as JSON nor", "\x08\x01\x12\x06secret", doubted},
	} {
		draft, err := sample{table: "shop", key: "shop:<id>", entries: map[string]any{"shop:1": c.value, "shop:2": c.value}}.run(t, r)
		testenv.Must(t, err)
		leavesToApp(t, draft, "at 2 of 2 sampled keys the value is ")
		leavesToApp(t, draft, c.found)
		if (draft.Obstacle != nil) != c.doubted {
			t.Errorf("%s: the obstacle is %v", c.found, draft.Obstacle)
		}
	}

	const key = "price:ab01:red"
	for found, write := range map[string]func() redis.Cmder{
		"a Redis list": func() redis.Cmder { return r.App.RPush(t.Context(), key, "secret") },
		"a Redis set":  func() redis.Cmder { return r.App.SAdd(t.Context(), key, "secret") },
		"a sorted set": func() redis.Cmder { return r.App.ZAdd(t.Context(), key, redis.Z{Member: "secret"}) },
	} {
		testenv.Must(t, r.App.FlushAll(t.Context()).Err())
		testenv.Must(t, write().Err())
		opts := options(r)
		opts.Table, opts.Key = "price", "price:<id>"
		draft, err := infer.Run(t.Context(), opts)
		testenv.Must(t, err)
		leavesToApp(t, draft, found)
		if text := strings.Join(strings.Fields(draft.Config), " "); !strings.Contains(text, `key = "price:<tenant>:<sku>" id_format = "hex"`) || draft.Obstacle != nil {
			t.Errorf("%v\n%s", draft.Obstacle, draft.Config)
		}
	}
}

func TestTimesOfAZoneWithSummerTimeAreLeftToTheApp(t *testing.T) {
	t.Parallel()
	r := rig(t)
	db := r.DB
	db.Do("CREATE TABLE shop (id INT PRIMARY KEY, create_time DATETIME NOT NULL)")
	db.Do("INSERT INTO shop VALUES (1, '2030-01-01 08:00:00'), (2, '2030-07-01 08:00:00')")
	s := sample{table: "shop", key: "shop:<id>", entries: map[string]any{
		"shop:1": `["a.Shop",{"id":1,"createTime":["java.util.Date",1893481200000]}]`,
		"shop:2": `["a.Shop",{"id":2,"createTime":["java.util.Date",1909116000000]}]`,
	}}
	draft, err := s.run(t, r)
	testenv.Must(t, err)
	leavesToApp(t, draft, "Europe/Berlin, whose offset changes")
	if draft.Obstacle == nil || !strings.Contains(draft.Config, "# Not yet: the server keeps no binlog") {
		t.Errorf("%v\n%s", draft.Obstacle, draft.Config)
	}
}
