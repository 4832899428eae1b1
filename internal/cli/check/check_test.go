package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// products is a keyspace over testenv.Products, with further settings.
func products(settings ...string) string {
	return keyspaceOf("product", "SELECT id, name FROM product", settings...)
}

func keyspaceOf(name, query string, settings ...string) string {
	text := strings.Join(settings, "\n")
	if !strings.Contains(text, "ttl =") {
		text += "\nttl = \"1h\""
	}
	return fmt.Sprintf("keyspace %q {\nkey = \"%s:<id>\"\nquery = %q\n%s\n}\n", name, name, query, text)
}

type findings struct {
	Report
	t *testing.T
}

func run(t *testing.T, r *testenv.Rig) findings {
	t.Helper()
	report := Online(t.Context(), r.Config)
	for _, f := range report {
		if (f.Cure == "") != (f.Level == OK) {
			t.Errorf("all findings but those that are ok have a cure: %+v", f)
		}
	}
	return findings{report, t}
}

func (fs findings) String() string {
	var text strings.Builder
	for _, f := range fs.Report {
		fmt.Fprintf(&text, "%s %s: %s; %s\n", f.Level, strings.TrimSpace(f.Keyspace+" "+f.Check), f.Text, f.Cure)
	}
	return text.String()
}

// has expects a line of String that starts with head and has all the parts.
func (fs findings) has(head string, parts ...string) string {
	fs.t.Helper()
lines:
	for line := range strings.Lines(fs.String()) {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue lines
			}
		}
		if strings.HasPrefix(line, head+":") {
			return line
		}
	}
	fs.t.Errorf("no %q with %q in:\n%s", head, parts, fs)
	return ""
}

func (fs findings) lacks(texts ...string) {
	fs.t.Helper()
	for _, text := range texts {
		if strings.Contains(fs.String(), text) {
			fs.t.Errorf("%q is in:\n%s", text, fs)
		}
	}
}

// account creates a MySQL user who is named after the test's database, and returns the DSN for it.
func account(t *testing.T, r *testenv.Rig, grants ...string) string {
	t.Helper()
	r.DB.Do("CREATE USER " + r.DB.Name + " IDENTIFIED BY 'hunter2'")
	for _, grant := range grants {
		r.DB.Do("GRANT " + grant + " TO " + r.DB.Name)
	}
	return dsnOf(t, r, r.DB.Name, "hunter2")
}

func dsnOf(t *testing.T, r *testenv.Rig, user, password string) string {
	dsn, err := mysql.ParseDSN(r.DB.DSN)
	testenv.Must(t, err)
	dsn.User, dsn.Passwd = user, password
	return dsn.FormatDSN()
}

func TestSoundSetupHasNoProblemAndIsNotWrittenTo(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products("prewarm {}", "bloom {}", "hotkey {}"), "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lfu")
		r.Products(700)
		r.Config.Database.DSN = account(t, r, "SELECT ON product")
		testenv.Must(t, r.App.Set(t.Context(), "product:3", `{"id":3,"name":"secret"}`, 0).Err())
		changes := func() (n int64) {
			for _, sh := range r.Store.Shards() {
				info, err := redisconn.ReadInfo(t.Context(), r.Store.Node(sh.Addr))
				testenv.Must(t, err)
				n += info.Int("rdb_changes_since_last_save")
			}
			return n
		}
		before := changes()

		fs := run(t, r)
		fs.has("ok redis", string(topology))
		fs.has("ok acl")
		fs.has("ok eviction", "allkeys-lfu at 67 MB")
		fs.has("ok grants")
		fs.has("ok product index")
		fs.has("ok product query", ": 700 keys")
		fs.has("ok product entries", "1 sampled entry")
		fs.has("ok memory")
		fs.has("ok budget")
		fs.lacks("problem", "secret", "hunter2")
		if after := changes(); after != before || before == 0 {
			t.Errorf("Redis counted %d changes before the check and %d after", before, after)
		}
	})
}

func TestEachServerIsCheckedWhileTheOtherRefuses(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products())
	r.Products(3)
	good := r.Config.Database.DSN
	r.Config.Database.DSN = strings.Replace(account(t, r), "hunter2", "hunter3", 1)
	fs := run(t, r)
	fs.has("problem mysql", "Access denied", "correct the user and password")
	fs.has("ok acl")
	fs.lacks("hunter")

	r.Config.Database.DSN = good + "_none"
	run(t, r).has("problem mysql", "correct the database")
	r.Config.Database.DSN = "app@unix(" + t.TempDir() + "/none)/shop"
	run(t, r).has("problem mysql", "see that MySQL is up")

	r.Config.Database.DSN = good
	r.Config.Redis.Username, r.Config.Redis.Password = "nobody", "hunter2"
	fs = run(t, r)
	fs.has("problem redis", "correct redis.username and redis.password")
	fs.has("ok product query", "3 keys")
	fs.lacks("hunter")

	r.Nodes[0].Kill()
	run(t, r).has("problem redis", "connection refused", "see that Redis is up")
}

func TestOfflineWarnsOfAnOpenPortAndOfNoJitter(t *testing.T) {
	for listen, warnings := range map[string]int{"": 1, "localhost:1": 1, "[::1]:1": 1, "127.0.0.1:1": 1, ":1": 2, "0.0.0.0:1": 2} {
		cfg, err := config.Parse("", fmt.Appendf(nil, "mysql { dsn = \"a@tcp(db)/b\" }\nhttp { listen = %q }\n%s", listen, products("prewarm {}", `jitter = "0"`)))
		testenv.Must(t, err)
		fs := findings{Offline(cfg), t}
		if fs.has("warning product config", "no jitter"); fs.Count(Warning) != warnings {
			t.Errorf("listen = %q:\n%s", listen, fs)
		}
	}
}

func TestOfflineWarnsOfRestoreWithoutPrewarmOrForAnAppThatReadsThrough(t *testing.T) {
	cfg, err := config.Parse("", []byte("mysql { dsn = \"a@tcp(db)/b\" }\n"+products("restore = true")+keyspaceOf("both", "SELECT 1", "restore = true", "prewarm {}", `mode = "logical"`)))
	testenv.Must(t, err)
	fs := findings{Offline(cfg), t}
	fs.has("warning product config", "add a prewarm block")
	fs.has("warning product config", "fills its own misses", "remove restore")
	fs.lacks("both")
}
