package loader_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/loader"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const secret = "hunter2"

// world is a loader, and an app in which an id that is a status gets that status, and any other a value.
type world struct {
	*testenv.Site
	*loader.Loader
	t      *testing.T
	ticket *budget.Ticket
}

func parse(t *testing.T, url, inLoader, inKeyspace string) *config.Config {
	cfg, err := config.Parse("c.hcl", fmt.Appendf(nil, `keyspace "page" {
		key = "page:<id>"
		ttl = "1h"
		loader {
			url = "%s/page/<id>?token=%s"
			headers = { authorization = "Bearer %[2]s\n", Host = "shop.example" }
			max_requests_per_second = 100000
			%s
		}
		%s
	}`, url, secret, inLoader, inKeyspace))
	testenv.Must(t, err)
	return cfg
}

func newWorld(t *testing.T, inLoader, inKeyspace string) *world {
	t.Parallel()
	w := &world{Site: testenv.NewSite(t), t: t}
	w.Loader = loader.New(parse(t, w.URL, inLoader, inKeyspace).All[0], nil)
	t.Cleanup(w.Close)
	w.Handle(func(res http.ResponseWriter, req *http.Request) {
		id := path.Base(req.URL.Path)
		if status, _ := strconv.Atoi(id); status >= 200 {
			res.Header().Set("Location", "/page/"+secret)
			http.Error(res, secret, status)
		} else {
			fmt.Fprint(res, "\x80\x00 "+id+"\n")
		}
	})
	var err error
	w.ticket, err = w.Budget().Acquire(t.Context(), budget.Refresh)
	testenv.Must(t, err)
	return w
}

func (w *world) load(ids ...string) ([]source.Row, error) {
	w.t.Helper()
	rows, err := source.LoadAll(w.t.Context(), w.Loader, w.ticket, ids)
	if said := fmt.Sprint(err, rows); strings.Contains(said, secret) {
		w.t.Errorf("a secret is in %q", said)
	}
	return rows, err
}

func (w *world) gives(id string, outcome source.Outcome, cause string) source.Row {
	w.t.Helper()
	rows, err := w.load(id)
	testenv.Must(w.t, err)
	if rows[0].ID != id || rows[0].Outcome != outcome || !strings.Contains(rows[0].Problem.Error(), cause) {
		w.t.Errorf("%q: got %.200q, want the outcome %d with %q", id, fmt.Sprint(rows[0]), outcome, cause)
	}
	return rows[0]
}

func (w *world) fails(id, want string) {
	w.t.Helper()
	if rows, err := w.load(id); err == nil || !strings.Contains(err.Error(), want) {
		w.t.Errorf("%q: got %v and the error %v, want %q", id, rows, err, want)
	}
}

func TestTheBodyIsTheValueByteForByteAndTheHeadersAreSent(t *testing.T) {
	w := newWorld(t, "", "")
	if row := w.gives("a b&名", source.Found, ""); row.Value != "\x80\x00 a b&名\n" {
		t.Errorf("got %q", row.Value)
	}
	w.Handle(func(res http.ResponseWriter, req *http.Request) {
		fmt.Fprint(res, req.Header.Get("Authorization") == "Bearer "+secret, req.Host, req.Header.Values("Accept-Encoding"))
	})
	if row := w.gives("1", source.Found, ""); row.Value != "trueshop.example[]" {
		t.Errorf("got %q", row.Value)
	}
}

func TestA404IsBelievedOnlyWhileAnotherIDHasAValue(t *testing.T) {
	w := newWorld(t, "", "")
	w.gives("404", source.Failed, "check loader.url")
	w.gives("1", source.Found, "")
	w.gives("404", source.Absent, "")

	w.Handle(http.NotFound) // as after a deploy that drops the route
	w.gives("2", source.Failed, "check loader.url")
	w.gives("1", source.Failed, "check loader.url")
}

func TestAnIDThatFailsIsSkippedAndAnAppThatFailsIsAnError(t *testing.T) {
	w := newWorld(t, "", "")
	w.gives("1", source.Found, "")
	w.gives("500", source.Failed, "500 Internal Server Error")
	w.gives("204", source.Failed, "204 No Content")
	w.gives("403", source.Failed, "403 Forbidden")
	w.fails("401", "correct loader.headers")
	w.fails("503", "503 Service Unavailable")

	w.Handle(func(res http.ResponseWriter, _ *http.Request) {
		http.Error(res, secret, http.StatusInternalServerError)
	})
	w.fails("2", "ids that had values fail too")
	w.Site.Close()
	w.fails("2", "see that the app is up")
}

func TestNoRedirectIsFollowed(t *testing.T) {
	w := newWorld(t, "", "")
	w.gives("302", source.Failed, "no redirect is followed")
	if got := w.Requests(); len(got) != 1 {
		t.Errorf("it requested %q", got)
	}
}

func TestAnIDThatCouldLeaveItsSegmentIsNotRequested(t *testing.T) {
	w := newWorld(t, "", "")
	for _, id := range []string{"..", "../admin", "a/b", `a\b`} {
		w.gives(id, source.Unfit, "?id=<id>")
	}
	w.gives("1:updating", source.Unfit, "lock")
	if got := w.Requests(); len(got) > 0 {
		t.Errorf("it requested %q", got)
	}
}

func TestRetryAfterStopsEveryRequestAndEveryTicket(t *testing.T) {
	for name, header := range map[string]string{"seconds": "300", "a date": time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", "")
			w.Handle(func(res http.ResponseWriter, _ *http.Request) {
				res.Header().Set("Retry-After", header)
				res.WriteHeader(http.StatusTooManyRequests)
			})
			w.fails("1", "429")
			w.ticket.Succeeded() // as a request that was in flight would
			w.fails("2", "asked to be left alone")
			if held := w.ticket.HeldOff(); len(w.Requests()) != 1 || held < 4*time.Minute || held > 10*time.Minute {
				t.Errorf("it requested %q, and holds off for %v", w.Requests(), held)
			}
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				testenv.Eventually(t, "a waiter", func() bool { return w.Budget().State().Waiting == 1 })
				cancel()
			}()
			if _, err := w.Budget().Acquire(ctx, budget.Hot); err == nil {
				t.Error("a ticket was handed out")
			}
		})
	}
}

func TestAnAnswerThatIsLateLongCutOrMalformedIsNoValue(t *testing.T) {
	w := newWorld(t, `timeout = "2s"`, "")
	w.Handle(func(res http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(res).Flush()
		<-req.Context().Done()
	})
	w.gives("1", source.Failed, "raise loader.timeout")

	w.Handle(func(res http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, codec.MaxValueBytes/4); ; {
			if _, err := res.Write(chunk); err != nil {
				return
			}
		}
	})
	w.gives("1", source.Unfit, "larger than 4 MiB")

	for raw, want := range map[string]string{
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + secret: "before its answer was whole",
		"HTTP/1.1 200 OK\r\n" + secret + "\r\n\r\n":              "not valid HTTP",
		secret + "\r\n": "not valid HTTP",
	} {
		w.Handle(func(res http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(res).Hijack()
			_, _ = io.WriteString(conn, raw)
			_ = conn.Close()
		})
		w.fails("1", want)
	}
}

func TestAJSONKeyspaceTakesOnlyBareJSON(t *testing.T) {
	w := newWorld(t, "", `mode = "logical"`)
	for body, want := range map[string]string{"{\"a\":1}\n": `{"a":1}`, "NULL_OBJECT": "", `{"expire_time":1,"value":2}`: ""} {
		w.Handle(func(res http.ResponseWriter, _ *http.Request) { fmt.Fprint(res, body) })
		rows, err := w.load("1")
		if err != nil || rows[0].Value != want || (rows[0].Outcome == source.Unfit) != (want == "") {
			t.Errorf("%q: got %v, %v", body, rows, err)
		}
	}
}

func TestACertificateIsCheckedAgainstTheConfiguredRoots(t *testing.T) {
	t.Parallel()
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(res http.ResponseWriter, _ *http.Request) { fmt.Fprint(res, "value") }))
	site.StartTLS()
	defer site.Close()
	roots := x509.NewCertPool()
	roots.AddCert(site.Certificate())
	var said []string
	for _, trusted := range []*tls.Config{nil, {RootCAs: roots}} {
		ks := parse(t, site.URL, "", "").All[0]
		ks.Loader.TLS = trusted
		l := loader.New(ks, nil)
		testenv.Must(t, l.Budget().Do(t.Context(), budget.Refresh, func(ticket *budget.Ticket) error {
			rows, err := l.Load(t.Context(), ticket, []string{"1"})
			said = append(said, fmt.Sprint(rows, err))
			return nil
		}))
		l.Close()
	}
	if !strings.Contains(said[0], "set ca_file") || !strings.Contains(said[1], "value") {
		t.Errorf("got %q", said)
	}
}
