//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// redissonMap is one of an app's maps, with the keys whose rows change. The row of key 2 never does.
type redissonMap struct {
	kind, codec, keyType string
	changed              []string
}

func (m redissonMap) name() string { return m.kind + "_" + m.codec + "_" + m.keyType }

// fill returns what the app reads at a key, after it has cached a value there if it missed.
func (m redissonMap) fill(app *peer, key, value string) string {
	return app.ask("map", m.kind, m.name(), m.codec, m.keyType, key, value)
}

func (m redissonMap) keyspace() string {
	const block = "keyspace %[1]q {\nkey = %[1]q\nfield = \"<code>\"\nfollow {\naction = \"delete\"\ntable \"dict\" {}\n}\n}\n"
	return fmt.Sprintf(block, m.name())
}

func TestAChangeDeletesOneFieldOfRedissonsMaps(t *testing.T) {
	texts := []string{"1", "sex", `a"b\c/d`, "茶<&>", "😀", "a\x1bb"}
	var maps []redissonMap
	var hcl string
	for _, kind := range []string{"plain", "timed"} { // RMap and RMapCache
		for _, codec := range []string{"json", "string"} {
			for keyType, changed := range map[string][]string{"string": texts, "long": {"1"}, "int": {"1"}} {
				m := redissonMap{kind, codec, keyType, changed}
				maps, hcl = append(maps, m), hcl+m.keyspace()
			}
		}
	}
	for _, version := range []string{redisson3, redisson4} {
		t.Run(version, func(t *testing.T) {
			r := world(t, hcl)
			r.DB.Do("CREATE TABLE dict (code VARCHAR(20) COLLATE utf8mb4_bin PRIMARY KEY, label VARCHAR(20))")
			for _, code := range append(texts, "2") {
				r.DB.Do("INSERT INTO dict VALUES (?, 'old')", code)
			}
			app, daemon := java(t, r, version), r.Start("run")
			daemon.Await("following the binlog")
			fillAll := func(value string) {
				for _, m := range maps {
					for _, key := range m.changed {
						m.fill(app, key, value)
					}
					m.fill(app, "2", value)
				}
			}
			// awaitAll waits until the app misses each changed key, and reads what it caches there then.
			awaitAll := func(value, unchanged string) {
				for _, m := range maps {
					for _, key := range m.changed {
						testenv.Eventually(t, m.name()+" to miss "+key, func() bool {
							got := m.fill(app, key, value)
							return strings.HasPrefix(got, value+" ") && !strings.HasSuffix(got, "expiring false")
						})
					}
					if got := m.fill(app, "2", value); !strings.HasPrefix(got, unchanged+" ") {
						t.Errorf("%s reads %q at a key whose row has not changed", m.name(), got)
					}
				}
			}
			fillAll("old")
			r.DB.Do("UPDATE dict SET label = 'new' WHERE code <> '2'")
			awaitAll("new", "old")

			// A resync has to read the fields' names back.
			r.DB.Do("ALTER TABLE dict MODIFY label VARCHAR(30)")
			daemon.Await("will be resynced")
			testenv.Eventually(t, "the resyncs", func() bool { return daemon.Logged("resync: done") == len(maps) })
			for _, m := range maps {
				if left := r.App.HKeys(t.Context(), m.name()).Val(); len(left) > 0 {
					t.Errorf("a resync has left %q in %s", left, m.name())
				}
			}
			awaitAll("newer", "newer")
			daemon.Stop()

			kryo := redissonMap{"plain", "kryo5", "string", nil}
			kryo.fill(app, "sex", "old")
			r.Configure(kryo.keyspace())
			if out := r.Run(1, "check").Stdout.String(); !strings.Contains(out, "Kryo5Codec") {
				t.Errorf("check says:\n%s", out)
			}
		})
	}
}

func TestInitDraftsTheFieldsOfAnRMapCache(t *testing.T) {
	r := world(t, shops)
	r.DB.Do("CREATE TABLE dict (code VARCHAR(20) PRIMARY KEY, label VARCHAR(20))")
	app := java(t, r, redisson3)
	for code, label := range map[string]string{"sex": "Gender", "age": "Years"} {
		r.DB.Do("INSERT INTO dict VALUES (?, ?)", code, label)
		app.ask("map timed app:dict json string", code, label)
	}
	p := testenv.Start(t, []string{"STOKER_MYSQL_DSN=" + r.DB.DSN}, "init", "--redis", r.Nodes[0].Addr)
	if p.Wait() != 0 || !strings.Contains(strings.Join(strings.Fields(p.Stdout.String()), " "), `key = "app:dict" field = "<id>"`) {
		t.Errorf("init printed:\n%s%s", p.Stdout, p.Stderr)
	}
}
