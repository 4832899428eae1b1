package bloomsync

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// exact is a rate at which the tests' few keys meet no false positive.
const exact = 1e-9

const everyProduct = "SELECT id, name FROM product"

func products(query string, rate float64) string {
	return fmt.Sprintf("keyspace \"product\" {\nkey = \"product:<id>\"\nquery = %q\nttl = \"1m\"\nbloom { false_positive_rate = %g }\n}", query, rate)
}

type fixture struct {
	*testenv.Rig
	*Filter
	t testing.TB
}

// setUp has the products 1 to n and no filter yet.
func setUp(t *testing.T, n int) *fixture {
	t.Parallel()
	return setUpOn(t, redisconn.Standalone, products(everyProduct, exact), n)
}

func setUpOn(t testing.TB, topology redisconn.Topology, hcl string, n int) *fixture {
	f := &fixture{Rig: testenv.On(t, topology, hcl), t: t}
	f.Products(n)
	f.restart()
	return f
}

// restart stands for a new process, which knows only what Redis holds.
func (f *fixture) restart() {
	f.Filter = New(Options{Store: f.Store, Lister: f.Table(), Log: f.Log}, f.Keyspace)
}

func (f *fixture) reconfigure(query string, rate float64) {
	f.Configure(products(query, rate))
	f.restart()
}

func (f *fixture) do(args ...any) {
	f.t.Helper()
	testenv.Must(f.t, f.App.Do(f.t.Context(), args...).Err())
}

func (f *fixture) lease() *lease.Lease {
	f.t.Helper()
	_, l, err := lease.Acquire(f.t.Context(), f.App, f.ks.Label.Key("lease:bloom"), "test")
	testenv.Must(f.t, err)
	return l
}

func (f *fixture) tryRebuild() (Build, error) {
	l := f.lease()
	defer l.Release()
	return f.Rebuild(f.t.Context(), l)
}

func (f *fixture) rebuild() Build {
	f.t.Helper()
	b, err := f.tryRebuild()
	if err != nil || !b.Published {
		f.t.Fatalf("the build: %v (%v)", b, err)
	}
	return b
}

// afterWalk runs a hook each time that a build has read a small table's ids and not yet published them.
// It needs an earlier build: then each attempt makes two queries, for the floor and for the ids.
func (f *fixture) afterWalk(hook func(attempt int)) {
	queries, inside := 0, false
	f.AfterQuery(func() {
		if inside {
			return
		}
		if queries++; queries%2 == 0 {
			inside = true
			hook(queries / 2)
			inside = false
		}
	})
}

// rested stands for a second that has passed, however slow the machine.
func (f *fixture) rested() { f.rest = rest{} }

// tend runs a pass and expects a reason that contains want, or none.
func (f *fixture) tend(want string) {
	f.t.Helper()
	f.rested()
	got, err := f.Tend(f.t.Context(), false)
	if err != nil || !strings.Contains(got, want) || want == "" && got != "" {
		f.t.Fatalf("Tend returned %q (%v), want %q", got, err, want)
	}
}

func (f *fixture) insert(ids ...int) {
	f.t.Helper()
	for _, id := range ids {
		f.DB.Do("INSERT INTO product VALUES (?, 'new')", id)
	}
}

func (f *fixture) announce(ids ...int) {
	f.t.Helper()
	testenv.Must(f.t, filter.Add(f.t.Context(), f.App, f.ks.Label, keysOf(ids)...))
}

func (f *fixture) answers(ids ...int) []filter.Answer {
	f.t.Helper()
	answers, err := filter.NewReader(f.App, f.ks.Label).Test(f.t.Context(), keysOf(ids)...)
	testenv.Must(f.t, err)
	return answers
}

func (f *fixture) expect(want filter.Answer, ids ...int) {
	f.t.Helper()
	answers := f.answers(ids...)
	if i := slices.IndexFunc(answers, func(a filter.Answer) bool { return a != want }); i >= 0 {
		f.t.Fatalf("product:%d is %v, want %v", ids[i], answers[i], want)
	}
}

func (f *fixture) state() filter.State {
	f.t.Helper()
	s, err := filter.LoadState(f.t.Context(), f.App, f.ks.Label)
	testenv.Must(f.t, err)
	return s
}

func (f *fixture) bitmap() string {
	return f.App.GetRange(f.t.Context(), f.ks.Label.Bloom(), 0, -1).Val()
}

func keysOf(ids []int) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = fmt.Sprint("product:", id)
	}
	return keys
}

func span(first, last int) (ids []int) {
	for id := first; id <= last; id++ {
		ids = append(ids, id)
	}
	return ids
}
