package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestInitThenAuditNeedsNoEdit(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products(`ttl = "1h"`))
		r.Products(3)
		for _, id := range []string{"1", "2", "3"} {
			r.App.Set(t.Context(), "product:"+id, `{"name":"p`+id+`","id":`+id+`}`, time.Hour)
		}
		draft := r.Run(exitDone, "init", "--redis", r.Config.Redis.Addresses[0], "--sentinel-master", r.Config.Redis.SentinelMaster,
			"--dsn", r.DB.DSN)
		contains(t, draft.Stderr.String(), "database 0: 3 keys", "product cannot be followed yet", "stoker audit --config")
		audit := testenv.Start(t, []string{"STOKER_MYSQL_DSN=" + r.DB.DSN}, "audit", "--config", writeConfig(t, draft.Stdout.String()))
		if audit.Wait() != exitDone || audit.Stdout.String() != "product: 3 matching\n" {
			t.Errorf("%s\n%s", draft.Stdout, audit.Stdout)
		}
	})
}

func TestInitFailsOnlyWhenItsDraftMatchesNoValue(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	r.Products(2)
	args := []string{"init", "--redis", r.Nodes[0].Addr, "--dsn", r.DB.DSN, "--table", "product", "--key", "product:<id>"}
	contains(t, stoker(t, r.Path, exitDone, args...), "no entries")
	contains(t, stoker(t, r.Path, exitFailed, args[:5]...), "nothing was drafted")

	r.App.Set(t.Context(), "product:1", `{"id":1,"name":"other"}`, time.Hour)
	contains(t, stoker(t, r.Path, exitFailed, args...), `keyspace "product"`, "0 matching, 1 stale", "matches none")
	r.App.Set(t.Context(), "product:9", "NULL_OBJECT", time.Hour)
	contains(t, stoker(t, r.Path, exitFailed, args...), "1 matching, 1 stale", "matches none")
	r.App.Set(t.Context(), "product:2", `{"id":2,"name":"p2"}`, time.Hour)
	contains(t, stoker(t, r.Path, exitDone, args...), "2 matching, 1 stale")
}

func TestInitOnlyReadsAndPrintsNoPassword(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	r.Products(1)
	r.DB.Do("UPDATE product SET name = 'lamp'")
	r.App.Set(t.Context(), "product:1", `{"id":1,"name":"lamp"}`, time.Hour)
	testenv.Must(t, r.App.Do(t.Context(), "ACL", "SETUSER", "reader", "on", ">hunter2", "~*", "+@all").Err())
	r.DB.Do("CREATE USER " + r.DB.Name + "@'127.0.0.1' IDENTIFIED BY 'hunter2'")
	r.DB.Do("GRANT SELECT ON product TO " + r.DB.Name + "@'127.0.0.1'")
	_, server, _ := strings.Cut(r.DB.DSN, "@")
	dsn, addr := r.DB.Name+":hunter2@"+server, r.Nodes[0].Addr
	usual := []string{"init", "--redis", "redis://reader:hunter2@" + addr, "--dsn", dsn, "--table", "product", "--key", "product:<id>"}
	before := changesTo(t, r)

	for _, c := range []struct {
		code int
		args []string
		want string
	}{
		{exitDone, nil, `password  = env("STOKER_REDIS_PASSWORD")`},
		{exitDone, nil, "the draft reads the DSN from $STOKER_MYSQL_DSN"},
		{exitDone, []string{"--table", "`" + r.DB.Name + "`.`product`"}, "1 matching"},
		{exitDone, []string{"--table", "", "--key", ""}, `password  = env("STOKER_REDIS_PASSWORD")`},
		{exitMisused, []string{"--key", "product:{id}"}, "<id>"},
		{exitMisused, []string{"--key", "product:"}, "has no <id>"},
		{exitMisused, []string{"--id-column", "sku"}, `no column "sku"; use one of "id", "name"`},
		{exitMisused, []string{"--time-zone", "Beijing"}, "time_zone"},
		{exitMisused, []string{"--dsn", "mysql://app:hunter2@" + addr + "/shop"}, "it is a URL"},
		{exitMisused, []string{"--redis", "redis://reader:hunter2/x@" + addr}, "--redis"},
		{exitMisused, []string{"--redis", "reader:hunter2@" + addr}, "--redis"},
		{exitFailed, []string{"--redis", "redis://reader:hunter22@" + addr}, "WRONGPASS"},
		{exitFailed, []string{"--table", "product; DROP TABLE product"}, "product; DROP TABLE product"},
	} {
		out := stoker(t, r.Path, c.code, append(usual, c.args...)...)
		if contains(t, out, c.want); strings.Contains(out, "hunter2") {
			t.Errorf("%q printed a password:\n%s", c.args, out)
		}
	}
	if changesTo(t, r) != before {
		t.Error("init wrote to Redis")
	}
}

func TestInitWarnsOfNumbersWithNoTTL(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`))
	r.DB.Do("CREATE TABLE stock (id INT PRIMARY KEY, units INT)")
	r.DB.Do("INSERT INTO stock VALUES (1, 100), (2, 7)")
	r.App.MSet(t.Context(), "stock:1", 100, "stock:2", 7)
	contains(t, stoker(t, r.Path, exitDone, "init", "--redis", r.Nodes[0].Addr, "--dsn", r.DB.DSN, "--table", "stock", "--key", "stock:<id>"),
		"# UNSURE: the entries hold numbers", "# counters")
}

func TestInitPrintsAConfigThatServesWhatItCannotWrite(t *testing.T) {
	t.Parallel()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...))
	r := testenv.With(t, db, redisconn.Standalone, products(`ttl = "1h"`))
	r.Products(1)
	const pickle = "\x80\x05\x95\x0a\x00\x00\x00\x00\x00\x00\x00\x8c\x06secret\x94."
	r.App.Set(t.Context(), ":1:product:1", pickle, time.Hour)
	args := []string{"init", "--redis", r.Nodes[0].Addr, "--dsn", db.DSN, "--table", "product", "--key", ":1:product:<id>"}
	draft := r.Run(exitDone, args...)
	contains(t, draft.Stderr.String(), "a Python pickle", `follow { action = "delete" }`, `loader { writes = "app" }`)
	contains(t, stoker(t, writeConfig(t, draft.Stdout.String()), exitDone, "check"), "the pattern fits 1 sampled key")

	db.Do("SET GLOBAL binlog_format = MIXED")
	draft = r.Run(exitFailed, args...)
	contains(t, draft.Stdout.String(), `action = "delete"`, "# Not yet:")
	contains(t, draft.Stderr.String(), "binlog_format = ROW")
}

func TestInitsSummaryKeepsKeysAsText(t *testing.T) {
	t.Parallel()
	const key = "it's\x1b[2J\t$(x)\n:<id>"
	left := slices.Repeat([]infer.LeftOut{{Pattern: "home", Keys: 2, Reason: "no id"}}, patternsPerReason+3)
	left = append(left, infer.LeftOut{Pattern: key, Reason: key, Try: []infer.Hint{{Table: "it's", Key: key}}})
	opts := infer.Options{DSN: "app:hunter2@/shop", SecretDSN: true}
	opts.Redis = redisconn.Options{Addresses: []string{"cache:6380"}, Username: "app", Password: "hunter2", Database: 3}
	var out strings.Builder
	summarize(&out, opts, infer.Discovery{LeftOut: left})
	contains(t, strings.Join(strings.Fields(out.String()), " "), "(3 more) 6 no id",
		`stoker init --redis redis://app@cache:6380/3 --table 'it'\''s' --key $'it\'s\x1b[2J\x09$(x)\x0a:<id>'`)
	if strings.Contains(out.String(), "\x1b") || strings.Contains(out.String(), "hunter2") {
		t.Errorf("%q", out.String())
	}
}

func TestInitAndTopReachRedisAlike(t *testing.T) {
	t.Parallel()
	r := testenv.On(t, redisconn.Sentinel, products(`ttl = "1h"`))
	r.Products(1)
	addr, master := r.Config.Redis.Addresses[0], "--sentinel-master="+r.Config.Redis.SentinelMaster
	commands := [][]string{{"init", "--dsn", r.DB.DSN, "--table", "product", "--key", "product:<id>"}, {"top", "--for", "1ms"}}
	each := func(code int, want string, flags ...string) {
		t.Helper()
		for _, command := range commands {
			contains(t, stoker(t, r.Path, code, slices.Concat(command, flags)...), want)
		}
	}
	withPassword := []string{"--redis", "redis://:secret@" + addr, master}
	each(exitFailed, "is a Sentinel; set --sentinel-master", "--redis", addr)
	stoker(t, r.Path, exitDone, slices.Concat(commands[0], withPassword)...) // a Sentinel that needs none takes any

	sentinel := redis.NewClient(&redis.Options{Addr: addr})
	defer sentinel.Close()
	testenv.Must(t, sentinel.Do(t.Context(), "ACL", "SETUSER", "default", ">secret").Err())
	each(exitFailed, "$STOKER_REDIS_PASSWORD", "--redis", addr, master)
	each(exitDone, "", withPassword...)
	draft := r.Run(exitDone, slices.Concat(commands[0], withPassword)...).Stdout.String()
	audit := testenv.Start(t, []string{"STOKER_REDIS_PASSWORD=secret"}, "audit", "--config", writeConfig(t, draft))
	if audit.Wait() != exitDone || strings.Contains(draft, "secret") {
		t.Errorf("%s\n%s", draft, audit.Stderr)
	}
}
