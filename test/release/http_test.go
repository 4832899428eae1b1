package release

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (stoker_\w+ \w+)$`)
	metricSeries = regexp.MustCompile(`(?m)^(stoker_\w+)\{(.*)\} `)
	metricLabel  = regexp.MustCompile(`(\w+)="[^"]*"`)
	// These labels hold one of a few words, which a query selects.
	wordLabels = []string{"form", "kind", "outcome", "result", "server", "source"}
)

func get(t *testing.T, url string) (summary, body string) {
	t.Helper()
	response, err := http.Get(url)
	testenv.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	return fmt.Sprint(response.StatusCode, " ", mediaType), string(text)
}

func describeMetrics(text string) (facts []string) {
	for _, match := range metricType.FindAllStringSubmatch(text, -1) {
		facts = append(facts, match[1])
	}
	for _, series := range metricSeries.FindAllStringSubmatch(text, -1) {
		for _, label := range metricLabel.FindAllStringSubmatch(series[2], -1) {
			fact := label[1]
			if slices.Contains(wordLabels, fact) {
				fact = label[0]
			}
			facts = append(facts, series[1]+"{"+fact+"}")
		}
	}
	return facts
}

func TestRoutesAndMetricsRemain(t *testing.T) {
	eachRelease(t, v1, func(t *testing.T, r release) {
		w := storedWorld(t, r)
		routes := map[string]string{"/": "200 text/html", "/metrics": "200 text/plain", "/healthz": "200 text/plain"}
		if r.since(v2) {
			routes["/livez"], routes["/readyz"] = "200 text/plain", "200 text/plain"
		}
		url := w.start("run").url()

		// Every metric has a value once the daemon has read the stored records, and a sweep is among them.
		var metrics string
		testenv.Eventually(t, "the metrics to show the stored pause, a sweep and no error", func() bool {
			_, metrics = get(t, url+"/metrics")
			swept := strings.Contains(metrics, "\nstoker_sweep_duration_seconds{")
			return swept && strings.Contains(metrics, "\nstoker_paused 1\n") && strings.Contains(metrics, "\nstoker_report_errors 0\n")
		})
		r.keeps(t, "metrics.txt", describeMetrics(metrics))

		if r.since(v2) {
			testenv.Eventually(t, "the daemon to be ready", func() bool {
				_, body := get(t, url+"/readyz")
				return body == "ok\n"
			})
		}
		for route, want := range routes {
			got, body := get(t, url+route)
			probe := strings.HasSuffix(route, "z")
			if got != want || probe && body != "ok\n" {
				t.Errorf("GET %s: %s %.100q, want %s", route, got, body, want)
			}
		}
	})
}
