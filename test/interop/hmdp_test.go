//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// operator runs stoker on a configuration file, with the DSN in its environment.
type operator struct {
	t   *testing.T
	env []string
}

func newOperator(t *testing.T, r *testenv.Rig, config string) operator {
	// The HTTP server is turned off, since its default port is not the test's to take.
	path := filepath.Join(t.TempDir(), "config.hcl")
	testenv.Must(t, os.WriteFile(path, []byte(config+"\nhttp { listen = \"\" }\n"), 0o600))
	return operator{t, []string{
		"STOKER_CONFIG=" + path, "STOKER_MYSQL_DSN=" + r.DB.DSN, "STOKER_REDIS_ADDR=" + r.Nodes[0].Addr, "STOKER_REDIS_PASSWORD=",
	}}
}

func (o operator) start(args ...string) *testenv.Process { return testenv.Start(o.t, o.env, args...) }

func (o operator) run(args ...string) string {
	o.t.Helper()
	p := o.start(args...)
	if got := p.Wait(); got != 0 {
		o.t.Fatalf("stoker %q: exit code %d\n%s", args, got, p.Stdout)
	}
	return p.Stdout.String()
}

func TestReadyConfigKeepsHmDianpingsShopsOpen(t *testing.T) {
	r := world(t, shops)
	app, op := java(t, r, redisson3), newOperator(t, r, read(t, examples+"hm-dianping.hcl"))
	op.env = append(op.env, "HMDP_MODE=logical")
	r.App.Set(t.Context(), "cache:shop:type", `[{"id":1}]`, 0)
	for _, id := range ids {
		app.expect("ok", "shop warm", id, 1800)
	}
	op.run("audit")

	// On its own, the app loses a shop by updating it.
	app.expect("ok", "shop rename 1 关门")
	if got := app.ask("shop get 1"); got != "null" {
		t.Fatalf("after an update the app got %s", got)
	}

	daemon := op.start("run")
	app.await(30*time.Minute, "shop check 1")
	daemon.Await("prewarm", "done")
	for round := range 3 {
		for _, id := range ids {
			name := fmt.Sprint("开门", round)
			app.expect("ok", "shop rename", id, name)
			app.await(30*time.Minute, "shop check", id)
			app.expect(name, "shop get", id)
		}
	}
	r.DB.Do("UPDATE tb_shop SET name = '改名' WHERE id = 1")
	app.await(30*time.Minute, "shop check 1")
	app.expect("改名", "shop get 1")
	daemon.Stop()
	quiet(t, daemon)
}

func TestReadyConfigIsSafeForTheReadersOfPlainValues(t *testing.T) {
	r := world(t, shops)
	with := func(mode ...string) operator {
		op := newOperator(t, r, read(t, examples+"hm-dianping.hcl"))
		op.env = append(op.env, mode...)
		return op
	}
	if p := with().start("run"); p.Wait() != 2 || p.Logged("HMDP_MODE") == 0 || r.App.DBSize(t.Context()).Val() > 0 {
		t.Fatal("with no reader named, it must say so and write nothing")
	}

	daemon := with("HMDP_MODE=ttl").start("run")
	daemon.Await("prewarm", "done")
	daemon.Stop()
	for _, id := range ids {
		if raw := r.App.Get(t.Context(), fmt.Sprint("cache:shop:", id)).Val(); !strings.HasPrefix(raw, `{"id":`) {
			t.Errorf("shop %v is cached as %q", id, raw)
		}
	}

	for id := range keyspace.ManyEntries {
		r.App.Set(t.Context(), fmt.Sprint("cache:shop:", 900+id), `{"id":1}`, time.Hour)
	}
	if p := with("HMDP_MODE=logical").start("prewarm"); p.Wait() != 1 || p.Logged("held", "plain value") == 0 {
		t.Error("the wrong reader's mode was not held")
	}
}
