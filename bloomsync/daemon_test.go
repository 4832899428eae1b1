package bloomsync

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// withDaemon has the products 1 to 10, and a daemon that has built their filter.
func withDaemon(t *testing.T) (*fixture, *testenv.Process) {
	f := setUp(t, 10)
	daemon := f.Start("run")
	daemon.Await("bloom", "done")
	f.expect(filter.Unlikely, 11)
	return f, daemon
}

func (f *fixture) await(want filter.Answer, id int) {
	f.t.Helper()
	testenv.Eventually(f.t, fmt.Sprint("product:", id, " to be ", want), func() bool { return f.answers(id)[0] == want })
}

func (f *fixture) life() time.Duration { return f.App.PTTL(f.t.Context(), f.ks.Label.Bloom()).Val() }

func (f *fixture) expectReason(want string) {
	f.t.Helper()
	if s := f.state(); !strings.Contains(s.Reason, want) {
		f.t.Fatalf("the reason is %q, want %q", s.Reason, want)
	}
}

func (f *fixture) awaitReason(want string) {
	f.t.Helper()
	testenv.Eventually(f.t, "the reason "+want, func() bool { return strings.Contains(f.state().Reason, want) })
}

func TestABrokenQueryIsReportedUntilItIsMended(t *testing.T) {
	f, _ := withDaemon(t)
	built := f.state().Built
	f.DB.Do("ALTER TABLE product RENAME COLUMN name TO title")
	f.insert(11)
	f.awaitReason("Unknown column")
	status := f.Run(0, "status").Stdout.String()
	if !strings.Contains(status, "the filter is not in order") || !strings.Contains(status, "Unknown column") {
		t.Errorf("status does not name the cause:\n%s", status)
	}

	f.DB.Do("ALTER TABLE product RENAME COLUMN title TO name")
	testenv.Eventually(t, "the filter to be in order", func() bool { return f.state().Usable() })
	f.expect(filter.Maybe, 11)
	if !f.state().Built.Equal(built) {
		t.Error("the filter was rebuilt")
	}
}

func TestRowsOfAPauseOrAStopAreAddedWithNoRebuild(t *testing.T) {
	f, daemon := withDaemon(t)
	f.Run(0, "pause")
	f.awaitReason("paused")
	f.insert(11)
	f.Run(0, "resume")
	f.await(filter.Maybe, 11)

	daemon.Stop()
	f.expectReason("no daemon")
	f.insert(12)
	f.tend("") // as the next daemon would
	f.expect(filter.Maybe, 12)
}

func TestADaemonTopsUpAnAppsFilter(t *testing.T) {
	f := setUpApp(t, 10)
	f.Start("run").Await("bloom", "done")
	f.insert(-1)
	testenv.Eventually(t, "the row to pass", func() bool {
		answers, _ := f.app.Test(t.Context(), "product:-1")
		return answers[0] == filter.Maybe
	})
}

func TestASealThatIsNotRenewedLapsesWithinAMinute(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.tendBeside(current)
	if life := f.life(); life <= 0 || life > time.Minute {
		t.Fatalf("the filter has %v to live", life)
	}
	f.do("DEL", f.ks.Label.Bloom())
	f.do("HINCRBY", filter.InfoKey(f.ks.Label), "expires", -time.Minute.Milliseconds())
	f.expect(filter.Unfiltered, 11)
	f.expectReason("lapsed")
}

func TestManyFiltersLeaveTheBudgetToJobs(t *testing.T) {
	f := setUp(t, 10)
	const filters = 15
	hcl := products(everyProduct, exact)
	for i := 1; i < filters; i++ {
		hcl += "\n" + strings.NewReplacer(`"product"`, fmt.Sprintf(`"p%d"`, i), "product:", fmt.Sprintf("p%d:", i)).Replace(products(everyProduct, exact))
	}
	f.Configure(hcl)
	text, err := os.ReadFile(f.Path)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(f.Path, []byte(strings.Replace(string(text), "per_second = 0", "per_second = 5", 1)), 0o600))

	daemon := f.Start("run")
	testenv.Eventually(t, "every build", func() bool { return daemon.Logged("bloom", "done") == filters })
	f.expect(filter.Unlikely, 11)
}
