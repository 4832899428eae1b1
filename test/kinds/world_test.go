// Package kinds_test runs the binary, with every job, on caches of each kind.
package kinds_test

import (
	"flag"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait
	testenv.Main(m, servers.Binlog()...)
}

type world struct {
	*testenv.Rig
	*testenv.Site
	t *testing.T
}

// newWorld has ten products. URL in the configuration stands for the site's.
func newWorld(t *testing.T, hcl string) *world {
	t.Parallel()
	site := testenv.NewSite(t)
	w := &world{testenv.New(t, "scan { interval = \"200ms\" }\n"+strings.ReplaceAll(hcl, "URL", site.URL)), site, t}
	w.Products(10)
	return w
}

// pickle is how the site serializes a name.
func pickle(name string) string { return "\x80\x05\x95" + name + "." }

// serveNames answers for /page/ID with the product's name.
func (w *world) serveNames(answer func(res http.ResponseWriter, id, name string)) {
	w.Handle(func(res http.ResponseWriter, req *http.Request) {
		var name string
		route, id := path.Split(req.URL.Path)
		if route != "/page/" || w.DB.Get(&name, "SELECT name FROM product WHERE id = ?", id) != nil {
			http.NotFound(res, req)
			return
		}
		answer(res, id, name)
	})
}

func (w *world) servePickles() {
	w.serveNames(func(res http.ResponseWriter, _, name string) { fmt.Fprint(res, pickle(name)) })
}

// says runs a command, and checks its exit code and that it prints some phrases.
func (w *world) says(code int, command string, phrases ...string) {
	w.t.Helper()
	p := w.Run(code, strings.Fields(command)...)
	said := strings.Join(strings.Fields(p.Stdout.String()+p.Stderr.String()), " ")
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			w.t.Errorf("stoker %s lacks %q:\n%s%s", command, phrase, p.Stdout, p.Stderr)
		}
	}
}

// awaitFollower waits until a daemon has begun to follow a keyspace.
func (w *world) awaitFollower(label keyspace.Label) {
	w.t.Helper()
	testenv.Eventually(w.t, "the follower", func() bool {
		record, _ := follow.Load(w.t.Context(), w.App, label)
		return record != nil && !record.Current.IsZero()
	})
}

func (w *world) await(what, want string, got func() string) {
	w.t.Helper()
	testenv.Eventually(w.t, fmt.Sprintf("%s to be %q", what, want), func() bool { return got() == want })
}

// awaitString uses no command that counts as a read.
func (w *world) awaitString(key, want string) {
	w.t.Helper()
	w.await(key, want, func() string { return w.App.GetRange(w.t.Context(), key, 0, -1).Val() })
}

// awaitRenewal cuts a key's TTL, and waits until it is longer again.
func (w *world) awaitRenewal(key string) {
	w.t.Helper()
	const left = 3 * time.Second
	w.App.PExpire(w.t.Context(), key, left)
	testenv.Eventually(w.t, "a refresh of "+key, func() bool { return w.App.PTTL(w.t.Context(), key).Val() > left })
}
