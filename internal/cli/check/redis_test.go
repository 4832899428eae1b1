package check

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func primaryOf(t *testing.T, r *testenv.Rig) primary {
	info, err := redisconn.ReadInfo(t.Context(), r.Store.Node(r.Nodes[0].Addr))
	testenv.Must(t, err)
	return primary{r.Nodes[0].Addr, info}
}

// send runs a command, as typed, on every node.
func send(t *testing.T, r *testenv.Rig, command string) {
	t.Helper()
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	for _, node := range r.Nodes {
		testenv.Must(t, r.Store.Node(node.Addr).Do(t.Context(), args...).Err())
	}
}

func TestEvictionAdvice(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`mode = "logical"`, "hotkey {}")+keyspaceOf("bounded", "SELECT id FROM product", `mode = "logical"`, `max_stale = "1h"`))
	r.Products(1)
	fs := run(t, r)
	fs.has("warning eviction", "no maxmemory")
	fs.lacks("version")

	send(t, r, "CONFIG SET maxmemory 50mb")
	run(t, r).has("warning eviction", "noeviction", "allkeys-lfu")

	send(t, r, "CONFIG SET maxmemory-policy volatile-lru")
	fs = run(t, r)
	fs.has("warning eviction", "volatile-lru", "allkeys-lfu")
	fs.has("warning product eviction", "no TTL", "max_stale")
	fs.lacks("bounded eviction", "ok eviction")

	send(t, r, "CONFIG SET maxmemory-policy allkeys-lfu")
	fs = run(t, r)
	fs.lacks("warning eviction", "product eviction")
	if r.App.Do(t.Context(), "CLIENT", "NO-TOUCH", "OFF").Err() != nil {
		fs.has("warning version", "7.2")
	} else {
		fs.lacks("version")
	}
}

func TestARedisTooSmallForRestoresBufferIsNamed(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products("restore = true", `format { preset = "stoker" }`), "--maxmemory", "64mb")
	r.Products(1)
	run(t, r).lacks("warning restore")
	send(t, r, "CONFIG SET maxmemory 16mb")
	run(t, r).has("warning restore", "client-output-buffer-limit 'pubsub 4194304 0 0'")
	testenv.Must(t, r.App.ConfigSet(t.Context(), "client-output-buffer-limit", "pubsub 4194304 0 0").Err())
	run(t, r).lacks("warning restore")
}

func TestAUserWhoCannotSubscribeIsToldTheCommandAndTheChannel(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products("restore = true", `format { preset = "stoker" }`))
	r.Products(1)
	send(t, r, "ACL SETUSER default -subscribe resetchannels")
	run(t, r).has("warning acl", "frozen daemon", "+subscribe &__redis__:invalidate")
	send(t, r, "ACL SETUSER default +subscribe")
	run(t, r).has("warning acl", "ACL SETUSER default &__redis__:invalidate")
	send(t, r, "ACL SETUSER default &__redis__:invalidate")
	run(t, r).has("ok acl")
}

func TestRestoreAsksForSelectOnlyBesideAnotherDatabase(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products("restore = true", `format { preset = "stoker" }`))
	r.Products(1)
	testenv.Must(t, r.Store.NodeIn(r.Nodes[0].Addr, 1).Set(t.Context(), "product:1", 1, 0).Err())
	run(t, r).lacks("warning acl", "warning product restore")
	send(t, r, "ACL SETUSER default -select")
	run(t, r).has("warning acl", "another database", "+select")
	send(t, r, "FLUSHALL")
	run(t, r).has("ok acl")
}

func TestFollowingTheCuresMendsAnACL(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products(redissonFilter, "hotkey {}", "format {\nlock = \"lock:<key>\"\nlock_kind = \"redisson\"\n}"))
		r.Products(1)
		r.Config.Redis.Username, r.Config.Redis.Password = "few", "hunter2"
		send(t, r, "ACL SETUSER few on >hunter2 resetchannels")
		run(t, r).has("problem redis", "NOPERM", "docs/access.md")

		send(t, r, "ACL SETUSER few +info +time +cluster|slots")
		run(t, r).has("skipped acl", "ACL SETUSER few +multi")
		send(t, r, "ACL SETUSER few +multi")
		fs := run(t, r)
		fs.has("problem acl", "+getrange", "+append")
		fs.has("warning acl", "+monitor", "clients report")
		for range 2 { // the commands, and then the keys and channels
			for _, f := range fs.Report {
				if f.Check == "acl" {
					send(t, r, f.Cure)
				}
			}
			fs = run(t, r)
		}
		fs.has("ok acl")
		fs.lacks("problem")
		list, err := r.Store.Node(r.Nodes[0].Addr).Do(t.Context(), "ACL", "LIST").StringSlice()
		testenv.Must(t, err)
		for _, rule := range []string{"~stoker:*", "~product:*", "~lock:product:*", "~ids", "~{ids}:config", "&redisson_lock__channel:*"} {
			if !strings.Contains(list[1], rule) {
				t.Errorf("%s is missing from %s", rule, list[1])
			}
		}
	})
}

func TestRemovedCommandsAreNamed(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products("hotkey {}"), "--rename-command", "MONITOR", "", "--rename-command", "TOUCH", "")
	r.Products(1)
	fs := run(t, r)
	fs.has("warning acl", "the server has no MONITOR")
	fs.has("problem acl", "the server has no TOUCH")
}

// Redis counts the arguments before it looks at the ACL, so a wrong number would pass any user.
func TestEveryCommandOfTheListIsRefusedToAUserWithoutIt(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products())
	conn, err := r.Store.Dial(t.Context(), r.Nodes[0].Addr)
	testenv.Must(t, err)
	defer conn.Close()
	send(t, r, "ACL SETUSER none on >p +multi")
	_, err = conn.Do("AUTH", "none", "p")
	testenv.Must(t, err)
	_, err = conn.Do("MULTI")
	testenv.Must(t, err)
	h := &aclProbe{conn: conn}
	for _, n := range needs {
		rules, absent := h.commands(n)
		if missed := len(n.commands) - len(commandRules(rules)) - len(absent); missed != strings.Count(strings.Join(n.commands, " "), "multi") {
			t.Errorf("%s: only %q and %q were refused", n.purpose, rules, absent)
		}
	}
	testenv.Must(t, h.err)
}
