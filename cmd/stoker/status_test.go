package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestStatusCountsForItselfWithNoDaemonAndWritesNothing(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r, ctx := testenv.On(t, topology, products(`ttl = "1h"`, `prewarm { cron = "@every 24h" }`, "bloom {}")), t.Context()
		r.Products(30)
		stoker(t, r.Path, exitDone, "prewarm")
		stoker(t, r.Path, exitDone, "hot", "pin", "product:\x1b[2J\t")
		r.DB.Do("DROP TABLE product")
		r.App.Set(ctx, "product:31", "NULL_OBJECT", time.Hour)
		r.App.Set(ctx, "product:32", fmt.Sprintf(`{"expire_time":%d,"value":"secret"}`, time.Now().Add(-2*time.Hour).Unix()), 0)
		r.App.Set(ctx, "product:\x1b[31m:updating", 1, 0)
		changes := func() (n int64) {
			for _, sh := range r.Store.Shards() {
				info, err := redisconn.ReadInfo(ctx, r.Store.Node(sh.Addr), "persistence")
				testenv.Must(t, err)
				n += info.Int("rdb_changes_since_last_save")
			}
			return n
		}

		before, out := changes(), stoker(t, r.Path, exitDone, "status")
		contains(t, out, "no daemon is running", "32: 1 envelope, 30 plain, 1 null marker", "1 entry is overdue, by up to 2h",
			`1 lock is held too long, such as "product:\x1b[31m:updating"`, `"product:\x1b[2J\t", 0 reads/s`,
			"30 filled", "not in order: it has not been built")
		if strings.ContainsAny(out, "\x1b\t") || strings.Contains(out, "secret") || changes() > before {
			t.Errorf("it wrote to Redis, or printed what it should not:\n%q", out)
		}
	})
}

func TestStatusSaysWhenAPrewarmWithNoCronRuns(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}"))
	r.Products(1)
	stoker(t, r.Path, exitDone, "prewarm")
	contains(t, stoker(t, r.Path, exitDone, "status"), "no cron; runs when a daemon starts")
}

func TestStatusShowsWhatADaemonDoesAndHolds(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, fastSweeps+products(`mode = "logical"`, `ttl = "2s"`, "prewarm {}", "bloom {}"))
	r.Products(20)
	daemon := r.Start("run")
	daemon.Await("bloom", "done")
	var report status.Report
	testenv.Eventually(t, "a refresh rate", func() bool {
		testenv.Must(t, json.Unmarshal([]byte(stoker(t, r.Path, exitDone, "status", "--json")), &report))
		return report.Keyspaces[0].RefreshesPerSecond > 0 && report.Keyspaces[0].Stats != nil && report.Keyspaces[0].Stats.Envelopes == 20
	})
	ks, owner := report.Keyspaces[0], report.Instances[0].Owner
	if !strings.HasSuffix(owner, fmt.Sprint(":", daemon.PID())) || ks.Leader != owner || ks.Filter.IDs != 20 || ks.Jobs[1].Next.IsZero() {
		t.Errorf("got %+v", report)
	}
	contains(t, stoker(t, r.Path, exitDone, "status"), "leases: sweep "+r.Nodes[0].Addr+", leader product", "for 20 ids", "target 1%")
}

func TestStatusShowsWhatItCanOfAClusterWithADeadPrimary(t *testing.T) {
	t.Parallel()
	r := testenv.On(t, redisconn.Cluster, products(`ttl = "1h"`), "--cluster-require-full-coverage", "no")
	r.Nodes[2].Kill()
	contains(t, stoker(t, r.Path, exitFailed, "status"), "Not read", r.Nodes[0].Addr+", swept", r.Nodes[2].Addr+", no sweep on record")
}

func TestUnderSystemdItNotifiesAndLogsForTheJournal(t *testing.T) {
	t.Parallel()
	folder, err := os.MkdirTemp("", "notify") // a test's own is too long for a socket's name
	testenv.Must(t, err)
	defer os.RemoveAll(folder)
	socket, err := net.ListenPacket("unixgram", filepath.Join(folder, "socket"))
	testenv.Must(t, err)
	defer socket.Close()
	journal, err := os.Create(filepath.Join(folder, "journal"))
	testenv.Must(t, err)
	defer journal.Close()
	var stream syscall.Stat_t
	testenv.Must(t, syscall.Stat(journal.Name(), &stream))
	told := func(parts ...string) {
		t.Helper()
		testenv.Must(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
		for buffer, n := make([]byte, 4096), 0; !testenv.HasAll(string(buffer[:n]), parts...); {
			n, _, err = socket.ReadFrom(buffer)
			testenv.Must(t, err)
		}
	}

	config := unreachable(t, products(`ttl = "1h"`))
	daemon := exec.Command(testenv.Binary(t), "run", "--config", config)
	daemon.Stderr, daemon.SysProcAttr = journal, servers.DieWithParent()
	daemon.Env = append(os.Environ(), "NOTIFY_SOCKET="+socket.LocalAddr().String(), "WATCHDOG_USEC=300000",
		fmt.Sprintf("JOURNAL_STREAM=%d:%d", stream.Dev, stream.Ino))
	testenv.Must(t, daemon.Start())
	told("READY=1\nSTATUS=", "connecting to Redis")
	told("STATUS=not yet logged in to redis", "connecting to Redis\nWATCHDOG=1")
	testenv.Must(t, os.WriteFile(config, []byte("one = 1\ntwo = 2\n"), 0o600))
	testenv.Must(t, daemon.Process.Signal(syscall.SIGHUP))
	told("RELOADING=1\nMONOTONIC_USEC=")
	told("READY=1\nSTATUS=the reload at")
	testenv.Must(t, daemon.Process.Signal(syscall.SIGTERM))
	told("STOPPING=1")
	testenv.Must(t, daemon.Wait())

	log, err := os.ReadFile(journal.Name())
	testenv.Must(t, err)
	contains(t, string(log), "<6>[INFO]  starting", "<3>[ERROR] the configuration was not reloaded")
	if !regexp.MustCompile(`^(<\d>.*\n)+$`).Match(log) {
		t.Errorf("a line has no priority:\n%s", log)
	}
}
