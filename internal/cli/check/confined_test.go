package check

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const redissonFilter = "bloom {\nlayout = \"redisson\"\nname = \"ids\"\nexpected_insertions = 1000\n}"

// confine gives a rig's configuration the page's Redis user and MySQL user, and returns the commands granted.
func confine(t *testing.T, r *testenv.Rig, hcl string, keys ...string) []string {
	var rules []string
	acl := documentedACL(t)
	for _, n := range needs {
		if n.applies(situation{r.Config, primaryOf(t, r), r.Store.Topology}) {
			rules = append(rules, acl[n.purpose]...)
		}
	}
	send(t, r, strings.Join(append(rules, keys...), " "))
	r.Block = strings.Replace(r.Block, "{", "{\nusername = \"stoker\"\npassword = \"PASSWORD\"", 1)

	// Tests share a MySQL, so each has a database and a user of its own.
	names := strings.NewReplacer("shop.", r.DB.Name+".", "'stoker'", "'"+r.DB.Name+"'")
	for _, statement := range matches(`(?m)^([A-Z]+ .*);$`, section(t, "access.md", "The MySQL grant")) {
		r.DB.Do(names.Replace(statement))
	}
	r.DB.DSN = dsnOf(t, r, r.DB.Name, "PASSWORD")
	r.Configure(hcl)
	return commandRules(rules)
}

// A trial runs commands and remembers which.
type trial struct {
	*testenv.Rig
	t   *testing.T
	ran []string
}

func (tr *trial) stoker(command string) string {
	tr.t.Helper()
	tr.ran = append(tr.ran, command)
	return tr.Run(0, strings.Fields(command)...).Stdout.String()
}

func (tr *trial) await(key, name string) {
	tr.t.Helper()
	testenv.Eventually(tr.t, key+" to hold "+name, func() bool { return strings.Contains(tr.Entry(key).Value, name) })
}

// basics does all that needs no more than the ACL's first part, and leaves a daemon running.
func (tr *trial) basics() *testenv.Process {
	tr.stoker("refresh product:2") // now, since it fails if it meets a daemon's lock
	tr.ran = append(tr.ran, "run")
	daemon := tr.Start("run")
	tr.await("product:1", "p1")
	tr.DB.Do("UPDATE product SET name = 'changed' WHERE id = 1")
	tr.await("product:1", "changed")
	tr.DB.Do("DELETE FROM product WHERE id = 20")
	testenv.Eventually(tr.t, "a marker", func() bool { return tr.Entry("product:20").Form == codec.Marker })
	// Where there is such a keyspace, only the daemon's audit mends it, and the one below must find nothing wrong.
	testenv.Eventually(tr.t, "the orphan to go", func() bool { return tr.Entry("hot:20").Form != codec.Plain })
	daemon.Signal(syscall.SIGHUP)
	daemon.Await("reloaded", "keyspaces")
	for _, command := range []string{"pause", "resume", "prewarm --overwrite", "inspect product:2", "audit --all", "hot list", "status", "version"} {
		tr.stoker(command)
	}
	return daemon
}

// finish expects that Redis has denied nothing, and that check agrees.
func (tr *trial) finish(daemon *testenv.Process) {
	tr.t.Helper()
	daemon.Stop()
	if n := daemon.Logged("denied") + daemon.Logged("NOPERM") + daemon.Logged("[ERROR]"); n > 0 {
		tr.t.Error("the daemon had trouble")
	}
	if out := tr.stoker("check"); !strings.Contains(out, "has every command and key") || !strings.Contains(out, "can only read") {
		tr.t.Error(out)
	}
	for _, ks := range tr.Config.All {
		tr.stoker("retire " + string(ks.Label))
	}
	for _, node := range tr.Nodes {
		denials, err := tr.Store.Node(node.Addr).Do(tr.t.Context(), "ACL", "LOG", 100).Slice()
		testenv.Must(tr.t, err)
		for _, denial := range denials {
			// 6.2 has neither CLIENT NO-TOUCH nor CLUSTER SHARDS, and logs each try as a denial of the whole command.
			if text := fmt.Sprint(denial); len(matches(`object (client|cluster) `, text)) == 0 {
				tr.t.Errorf("denied: %s", text)
			}
		}
	}
}

const (
	sweeps = "scan { interval = \"200ms\" }\n"
	brief  = "mode = \"logical\"\nttl = \"2s\"\nprewarm {}"
)

func TestTheFirstPartOfTheACLServesAPlainConfiguration(t *testing.T) {
	t.Parallel()
	hcl := sweeps + products(brief)
	tr := &trial{Rig: testenv.New(t, hcl), t: t}
	tr.Products(20)
	confine(t, tr.Rig, hcl)
	tr.finish(tr.basics())
}

func TestAHotKeyWithoutRestoreIsListenedForUnderThePagesACL(t *testing.T) {
	t.Parallel()
	hcl := sweeps + products("hotkey {}")
	tr := &trial{Rig: testenv.New(t, hcl), t: t}
	tr.Products(20)
	confine(t, tr.Rig, hcl)
	daemon := tr.Start("run")
	tr.stoker("hot pin product:1")
	testenv.Eventually(t, "the daemon to listen for deletes", func() bool {
		clients, err := redisconn.ReadInfo(t.Context(), tr.App, "clients")
		return err == nil && clients.Int("tracking_clients") > 0
	})
	tr.finish(daemon)

	send(t, tr.Rig, "ACL SETUSER stoker -client")
	run(t, tr.Rig).has("warning acl", "a deleted hot key", "+client|tracking")
}

func TestEveryJobAndCommandRunsUnderThePagesACLAndGrant(t *testing.T) {
	t.Parallel()
	const query = "SELECT id, name FROM product"
	hcl := sweeps + products(brief, "bloom {}") +
		keyspaceOf("hot", query, "prewarm {}", "restore = true", "hotkey {\nmin_qps = 5\nmax_keys = 2\n}", "audit {\ncron = \"@every 1s\"\nrepair = true\n}") +
		keyspaceOf("java", query, brief, redissonFilter, `format { lock_kind = "redisson" }`)
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		tr := &trial{Rig: testenv.On(t, topology, hcl), t: t}
		tr.Products(20)
		granted := confine(t, tr.Rig, hcl, "~hot:*", "~java:*", "~ids", "~{ids}:config")
		daemon := tr.basics()

		tr.await("hot:5", "p5")
		tr.DB.Do("UPDATE product SET name = 'changed' WHERE id = 5")
		tr.await("java:5", "changed")
		tr.await("hot:5", "changed") // which only the audit refreshes
		testenv.Eventually(t, "a read key to be promoted", func() bool {
			tr.App.Get(t.Context(), "hot:2")
			return tr.Entry("hot:2").Form == codec.Envelope
		})
		testenv.Must(t, tr.App.Del(t.Context(), "hot:3").Err())
		tr.await("hot:3", "p3")
		testenv.Must(t, tr.App.RPush(t.Context(), "hot:top", 1).Err()) // whose type the next sample asks for
		tr.DB.Do("INSERT INTO product VALUES (21, 'new')")
		testenv.Eventually(t, "a new row to reach the filters", func() bool {
			return strings.Count(tr.stoker("bloom test product:21 java:21"), "maybe") == 2
		})
		for _, command := range []string{"bloom rebuild", "hot pin hot:4", "hot pin hot:4 --at " + time.Now().Add(time.Hour).Format(time.RFC3339), "hot unpin hot:4 hot:2"} {
			tr.stoker(command)
		}
		if topology == redisconn.Standalone {
			tr.stoker("top --for 1ms --redis " + tr.Nodes[0].Addr) // it has an ACL of its own, which its tests hold it to
		}
		tr.stoker(fmt.Sprintf("init --table product --key hot:<id> --redis redis://stoker:PASSWORD@%s --dsn %s", tr.Nodes[0].Addr, tr.DB.DSN))
		if topology == redisconn.Standalone {
			tr.usesAll(granted)
			defer tr.ranAllCommands()
		}
		tr.finish(daemon)
	})
}

// usesAll shows that the ACL is the smallest. The few commands that the test sends itself would pass unneeded.
func (tr *trial) usesAll(granted []string) {
	var unused []string
	defer func() {
		if len(unused) > 0 {
			tr.t.Errorf("never sent: %q", unused)
		}
	}()
	testenv.Eventually(tr.t, "every command of the ACL to be sent", func() bool {
		stats, err := redisconn.ReadInfo(tr.t.Context(), tr.App, "commandstats")
		testenv.Must(tr.t, err)
		unused = slices.DeleteFunc(slices.Clone(granted), func(rule string) bool {
			parent, _, _ := strings.Cut(rule[1:], "|") // 6.2 counts no subcommands
			return stats["cmdstat_"+rule[1:]]+stats["cmdstat_"+parent] != ""
		})
		return len(unused) == 0
	})
}

// ranAllCommands expects the trial, and the page's table, to have each command of the binary.
func (tr *trial) ranAllCommands() {
	table := section(tr.t, "commands.md", "Commands")
	var visit func(path ...string)
	visit = func(path ...string) {
		subcommands := matches(`(?m)^  ([a-z]+)  +[A-Z]`, tr.Run(0, append(slices.Clone(path), "--help")...).Stdout.String())
		for _, name := range subcommands {
			if name != "help" && name != "completion" {
				visit(append(slices.Clone(path), name)...)
			}
		}
		name := strings.Join(path, " ")
		ran := slices.ContainsFunc(tr.ran, func(command string) bool { return strings.HasPrefix(command, name) })
		if len(subcommands) == 0 && (name == "" || !ran || !strings.Contains(table, "| `stoker "+name)) {
			tr.t.Errorf("%q was not run, or is not in the page's table", name)
		}
	}
	visit()
}
