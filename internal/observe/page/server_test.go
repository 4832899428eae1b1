package page

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/health"
)

func TestOnlyReadsOfALoopbackNameAreAnswered(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	site := Site{Metrics: http.NotFoundHandler(), Health: health.New(health.Threshold).Status, Snapshot: func() Snapshot { return Snapshot{} }}
	go func() { _ = Serve(t.Context(), l, site, hclog.NewNullLogger()) }()

	for request, want := range map[string]int{
		"GET 127.0.0.1:9466 /":             http.StatusOK,
		"GET [::1]:9466 /healthz":          http.StatusOK,
		"GET 10.244.1.7:9466 /livez":       http.StatusOK,
		"HEAD LOCALHOST /":                 http.StatusOK,
		"GET rebound.example:9466 /":       http.StatusMisdirectedRequest,
		"GET localhost.example /metrics":   http.StatusMisdirectedRequest,
		"GET 127.0.0.1.example /healthz":   http.StatusMisdirectedRequest,
		"POST localhost /":                 http.StatusMethodNotAllowed,
		"GET localhost /debug/pprof/":      http.StatusNotFound,
		"GET localhost /?keyspace=%3Cb%3E": http.StatusOK,
	} {
		words := strings.Fields(request)
		r, _ := http.NewRequestWithContext(t.Context(), words[0], "http://"+l.Addr().String()+words[2], nil)
		r.Host = words[1]
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s: %s, want %d", request, response.Status, want)
		}
	}
}
