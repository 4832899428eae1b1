package loader_test

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/loader"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const (
	maintenance = "<!DOCTYPE html>\n<html><body>Back soon, " + secret + "</body></html>"
	asJSON      = `{"id":ID}`
	asPickle    = "\x80\x04\x95ID."
	asPage      = "<!DOCTYPE html>\n<html><body>Product ID</body></html>"
)

// serve answers 200 with a body in which ID stands for the id and NONCE for the request's number. Some ids have their own.
func (w *world) serve(body string, own map[string]string) {
	var requests atomic.Int64
	w.Handle(func(res http.ResponseWriter, req *http.Request) {
		id := path.Base(req.URL.Path)
		text, special := own[id]
		if !special {
			text = body
		}
		fmt.Fprint(res, strings.NewReplacer("ID", id, "NONCE", fmt.Sprint(requests.Add(1))).Replace(text))
	})
}

// isDown wants an error of the whole loader, and a back-off.
func (w *world) isDown(want string, ids ...string) {
	w.t.Helper()
	w.ticket.Succeeded() // which ends any earlier back-off
	began := time.Now()
	if rows, err := w.load(ids...); err == nil || !strings.Contains(err.Error(), want) {
		w.t.Errorf("got %+v and the error %v, want %q", rows, err, want)
	}
	testenv.Must(w.t, w.Budget().Do(w.t.Context(), budget.Hot, func(*budget.Ticket) error { return nil }))
	if waited := time.Since(began); waited < 50*time.Millisecond {
		w.t.Errorf("another ticket came after %v, with no back-off", waited)
	}
}

func (w *world) hasValues(ids ...string) {
	w.t.Helper()
	rows, err := w.load(ids...)
	testenv.Must(w.t, err)
	for _, row := range rows {
		if row.Outcome != source.Found || row.Value == "" {
			w.t.Errorf("got %+v", row)
		}
	}
}

func TestA200ThatIsNoValueMeansThatTheAppIsDown(t *testing.T) {
	for name, c := range map[string]struct{ settings, values, body, want string }{
		"a page among JSON":    {values: asJSON, body: maintenance, want: "another kind"},
		"text among JSON":      {values: asJSON, body: "Down for maintenance", want: "another kind"},
		"JSON among pickles":   {values: asPickle, body: `{"error":NONCE}`, want: "another kind"},
		"text among numbers":   {values: "ID", body: "Down for maintenance", want: "another kind"},
		"a page among text":    {values: "name ID", body: "<!-- v2 -->" + maintenance, want: "same HTML page"},
		"a page among pages":   {values: asPage, body: maintenance, want: "same HTML page"},
		"nothing":              {values: asJSON, want: "empty body"},
		"a page, with json":    {settings: "json = true", values: asJSON, body: maintenance, want: "not JSON"},
		"a newline, with json": {settings: "json = true", values: asJSON, body: "\n", want: "empty body"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", c.settings)
			w.serve(c.values, nil)
			w.hasValues("1", "2")
			w.serve(c.body, nil)
			w.isDown(c.want, "3")
			w.isDown(c.want, "1", "2")
			w.serve(c.values, nil)
			w.hasValues("3", "1")
		})
	}
}

func TestAMaintenancePageIsNoValueOnAColdStart(t *testing.T) {
	for name, page := range map[string]string{
		"a page": maintenance, "a fragment": "<h1>Back soon</h1>", "a page that changes": "<html><body>Request NONCE failed</body></html>",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", "")
			w.serve(page, nil)
			w.isDown("no other id has other HTML", "1", "2")
			w.gives("1", source.Failed, "no other id has other HTML")
			w.isDown("no other id has other HTML", "2")
			w.serve(asJSON, nil)
			w.hasValues("1")
		})
	}
}

func TestPagesThatDependOnTheirIDsAreValues(t *testing.T) {
	w := newWorld(t, "", "")
	const soldOut = "<html><body>Sold out</body></html>"
	w.serve("<html><body>Product ID, made at NONCE</body></html>", map[string]string{"7": soldOut, "8": soldOut, "9": soldOut})
	w.hasValues("1", "2", "3")
	w.hasValues("7", "8", "9")
	w.hasValues("8")
}

func TestTheOnlyPageOfASingleKeyIsAValue(t *testing.T) {
	t.Parallel()
	w := &world{Site: testenv.NewSite(t), t: t}
	cfg, err := config.Parse("c.hcl", fmt.Appendf(nil, "keyspace \"home\" {\nkey = \"home\"\nttl = \"1h\"\nloader { url = \"%s/home\" }\n}", w.URL))
	testenv.Must(t, err)
	w.Loader = loader.New(cfg.All[0], nil)
	t.Cleanup(w.Close)
	w.ticket, err = w.Budget().Acquire(t.Context(), budget.Refresh)
	testenv.Must(t, err)
	w.serve(asPage, nil)
	w.hasValues("")
}

func TestMaintenanceThatEndsDuringABatchLeavesNoPageInIt(t *testing.T) {
	for name, values := range map[string]string{"JSON": asJSON, "pages": asPage} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", "")
			w.serve(values, nil)
			w.hasValues("1", "2")
			var requests atomic.Int64
			w.Handle(func(res http.ResponseWriter, req *http.Request) {
				if requests.Add(1) <= 2 {
					fmt.Fprint(res, maintenance)
				} else {
					fmt.Fprint(res, strings.ReplaceAll(values, "ID", path.Base(req.URL.Path)))
				}
			})
			w.isDown("see that it is up", "3", "4", "5")
			w.hasValues("3", "4", "5")
		})
	}
}

func TestABodyIsCompressedOnlyIfTheHeadersAskForThat(t *testing.T) {
	w := newWorld(t, "", "")
	encoded := func(encoding, body string) {
		w.Handle(func(res http.ResponseWriter, _ *http.Request) {
			res.Header().Set("Content-Encoding", encoding)
			fmt.Fprint(res, cmp.Or(body, "\x1f\x8b\x08\x00"))
		})
	}
	encoded("gzip", "")
	w.isDown("Content-Encoding", "1")
	encoded("UTF-8", "text")
	w.hasValues("1")

	ks := parse(t, w.URL, "", "").All[0]
	ks.Loader.Headers["Accept-Encoding"] = "gzip"
	w.Loader = loader.New(ks, nil)
	t.Cleanup(w.Close)
	encoded("gzip", "")
	w.hasValues("1")
}

func TestOneIDWithABadBodyHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, "", "")
	w.Expect([]string{"JSON"})
	w.serve(asJSON, map[string]string{"1": maintenance, "2": "", "3": "Notice: undefined index\n{}"})
	rows, err := w.load("1", "2", "3", "4")
	testenv.Must(t, err)
	for i, want := range []source.Outcome{source.Failed, source.Failed, source.Failed, source.Found} {
		if rows[i].Outcome != want {
			t.Errorf("got %+v, want the outcome %d", rows[i], want)
		}
	}
}

func TestAKeyspaceMayMixKinds(t *testing.T) {
	const zlib = "\x78\x9c\xff\x00"
	for name, c := range map[string][2]string{
		"text, then a number": {"name ID", "42"}, "a number, then text": {"ID", "n/a"}, "text, then a fragment": {"name ID", "<p>new</p>"},
		"pickles, then a compressed one": {asPickle, zlib}, "compressed values, then a small one": {zlib + "ID", "{}"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", "")
			w.serve(c[0], map[string]string{"2": c[1]})
			w.hasValues("1")
			w.hasValues("2")
			w.hasValues("3", "2")
		})
	}
}

func TestTheCachedEntriesSayWhichKindToExpect(t *testing.T) {
	w := newWorld(t, "", "")
	w.Expect([]string{"JSON"})
	w.serve(asPickle, nil)
	w.isDown("another kind", "1", "2")
	w.Expect([]string{"JSON", "a Python pickle"}) // the app has cached some itself
	w.hasValues("1", "2")

	w.serve("name ID", nil)
	w.isDown("another kind", "1")
	w.Expect(nil) // the entries have expired
	w.hasValues("1", "2")
}

func TestWhereTheAppWritesTheBodyDoesNotMatter(t *testing.T) {
	t.Parallel()
	w := &world{Site: testenv.NewSite(t), t: t}
	ks := parse(t, w.URL, "", "").All[0]
	ks.Loader.AppWrites = true
	w.Loader = loader.New(ks, nil)
	t.Cleanup(w.Close)
	var err error
	w.ticket, err = w.Budget().Acquire(t.Context(), budget.Refresh)
	testenv.Must(t, err)
	w.Expect([]string{"JSON"})
	w.serve(maintenance, map[string]string{"3": ""})
	for _, id := range []string{"1", "2", "3"} {
		w.gives(id, source.Found, "")
	}
}
