// Package monitoring tests that the alert rules, the dashboard and the manual fit what a daemon exports.
package monitoring

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/daemon"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const manual = "../docs/monitoring.md"

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}

// find returns the first group of each match, of which there must be some.
func find(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct{ List []struct{ Query string } }
	}
	testenv.Must(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		queries = append(queries, variable.Query)
	}
	return queries
}

// everyJob starts a daemon that has every job, and returns what fetches its metrics.
func everyJob(t *testing.T) (r *testenv.Rig, scrape func() string) {
	r = testenv.With(t, testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...)), redisconn.Standalone, `
		scan { interval = "200ms" }
		keyspace "product" {
			key   = "product:<id>"
			query = "SELECT id, name FROM product"
			ttl   = "1h"
			prewarm {}
			bloom {}
			hotkey {}
			follow {}
			audit { cron = "@every 1s" }
		}
		keyspace "page" {
			key = "page:<id>"
			ttl = "1h"
			loader { url = "`+testenv.NewSite(t).URL+`/<id>" }
		}`)
	r.Products(10)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		_ = daemon.Run(ctx, daemon.Options{Load: func() (*config.Config, error) { return r.Config, nil }, Output: r.Logs})
	})
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	url := r.Logs.URL(t) + "/metrics"
	return r, func() string {
		_, body := testenv.Get(t, url)
		return body
	}
}

func TestEveryMetricThatIsNamedExistsAndEveryOneIsDocumented(t *testing.T) {
	t.Parallel()
	r, scrape := everyJob(t)
	var scraped string
	testenv.Eventually(t, "a sweep, a lag and every job", func() bool {
		r.DB.Do("UPDATE product SET name = UUID() WHERE id = 1") // so that there is a latency
		scraped = scrape()
		return strings.Contains(scraped, "stoker_audit_pass_seconds{") &&
			strings.Contains(scraped, "stoker_audit_consistent_ratio{") && strings.Contains(scraped, "stoker_entries{") &&
			strings.Contains(scraped, "stoker_follow_lag_seconds{") && strings.Contains(scraped, "stoker_follow_latency_p50_seconds{") &&
			strings.Count(scraped, "stoker_job_last_timestamp_seconds{") >= 3
	})
	series, families := find(t, `(?m)^(stoker_\S+) `, scraped), find(t, `# TYPE (stoker_\w+)`, scraped)

	selectors := regexp.MustCompile(`(stoker_\w+)(\{[^}]*\})?`)
	for file, text := range map[string]string{"alerts.yml": read(t, "alerts.yml"), "dashboard.json": strings.Join(dashboardQueries(t), "\n")} {
		find(t, selectors.String(), text)
		for _, selector := range selectors.FindAllStringSubmatch(text, -1) {
			// A label is asked for with its value, unless that is a dashboard's variable. Prometheus adds job.
			labels := regexp.MustCompile(`\w+="[^$"]+"|keyspace=`).FindAllString(selector[2], -1)
			if !slices.ContainsFunc(series, func(s string) bool {
				name, has, _ := strings.Cut(s, "{")
				return name == selector[1] && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(has, l) })
			}) {
				t.Errorf("%s names %s, which is not exported", file, selector[0])
			}
		}
	}

	documented := find(t, "`(stoker_\\w+)`", read(t, manual))
	for _, name := range slices.Concat(documented, families) {
		if !slices.Contains(documented, name) || !slices.Contains(families, name) {
			t.Errorf("%s is not both exported and documented", name)
		}
	}
	if problems, err := promlint.New(strings.NewReader(scraped)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v %v", err, problems)
	}
}

func TestScrapesCostRedisOneReportInTwoSeconds(t *testing.T) {
	t.Parallel()
	r, scrape := everyJob(t)
	testenv.Eventually(t, "a report", func() bool { return strings.Contains(scrape(), "stoker_instances") })
	testenv.Must(t, r.App.ConfigResetStat(t.Context()).Err())
	began := time.Now()
	for range 40 {
		scrape()
	}
	// A report lists the instances once. The daemon does so once a second anyway.
	info, err := redisconn.ReadInfo(t.Context(), r.App, "commandstats")
	testenv.Must(t, err)
	calls := redisconn.Info{"n": info.Part("cmdstat_zrangebyscore", "calls")}.Int("n")
	if took := time.Since(began); float64(calls) > 3+1.5*took.Seconds() {
		t.Errorf("40 scrapes in %v listed the instances %d times", took, calls)
	}
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	fired := find(t, `alertname: (\w+)\n.*\n *exp_alerts:`, read(t, "alerts_test.yml"))
	for _, alert := range find(t, `alert: (\w+)`, read(t, "alerts.yml")) {
		if !slices.Contains(fired, alert) || !strings.Contains(read(t, "../docs/guides/when-an-alert-fires.md"), "## "+alert+"\n") {
			t.Errorf("no test fires %s, or the manual lacks it", alert)
		}
	}
}
