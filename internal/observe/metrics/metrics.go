// Package metrics is what a daemon exports to Prometheus. docs/monitoring.md is its reference.
// Labels come from the configuration and from fixed sets, never from keys or errors.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hitrate"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Metrics counts one process's work. It outlasts a reload, and is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	keys, queryFailures, requestFailures, reloads, apps *prometheus.CounterVec
	lateness, queries, requests                         *prometheus.HistogramVec
	samplerSeconds, samplerCommands                     prometheus.Counter
}

// New returns Metrics that have counted nothing. Each scrape calls state.
func New(version string, state func() State) *Metrics {
	r := prometheus.NewRegistry()
	r.MustRegister(collector(state), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(r)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"keyspace"})
	}
	auto.NewGauge(prometheus.GaugeOpts{
		Name: "stoker_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return &Metrics{
		registry: r,
		keys:     counter("stoker_keys_total", "Keys handed to the refresher, by what became of them.", "keyspace", "outcome"),
		lateness: histogram("stoker_refresh_lateness_seconds", "How long after its expiry each due entry was written; 0 if before.",
			0, 0.1, 0.5, 1, 2.5, 5, 15, 60, 300),
		queries: histogram("stoker_query_duration_seconds", "The time that each SQL query took.",
			0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
		queryFailures: counter("stoker_query_failures_total", "SQL queries that failed.", "keyspace"),
		requests: histogram("stoker_loader_request_duration_seconds", "The time that each request to a loader took.",
			0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
		requestFailures: counter("stoker_loader_request_failures_total", "Requests to a loader that failed; a 404 is no failure.", "keyspace"),
		apps:            counter("stoker_app_lookups_total", "Lookups on the primaries that this instance sweeps, less Stoker's own.", "result"),
		reloads:         counter("stoker_reloads_total", "Reloads of the configuration.", "result"),
		samplerSeconds:  counter("stoker_sampler_open_seconds_total", "The time for which MONITOR was open.").WithLabelValues(),
		samplerCommands: counter("stoker_sampler_commands_total", "Commands that MONITOR showed.").WithLabelValues(),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Expect starts every series at zero, so that its first increase shows in a rate.
func (m *Metrics) Expect(keyspaces keyspace.Set) {
	m.Apps(hitrate.Counts{})
	m.reloads.WithLabelValues("applied")
	m.reloads.WithLabelValues("refused")
	for _, ks := range keyspaces {
		label := string(ks.Label)
		for kind := range (outcome.Counts{}) {
			m.keys.WithLabelValues(label, outcome.Kind(kind).String())
		}
		m.lateness.WithLabelValues(label)
		m.queries.WithLabelValues(label)
		m.queryFailures.WithLabelValues(label)
		if ks.Loader != nil {
			m.requests.WithLabelValues(label)
			m.requestFailures.WithLabelValues(label)
		}
	}
}

// Batch counts one batch of the refresher's.
func (m *Metrics) Batch(label keyspace.Label, counts outcome.Counts, lateness []time.Duration) {
	for kind, n := range counts {
		if n > 0 {
			m.keys.WithLabelValues(string(label), outcome.Kind(kind).String()).Add(float64(n))
		}
	}
	histogram := m.lateness.WithLabelValues(string(label))
	for _, late := range lateness {
		histogram.Observe(max(late, 0).Seconds())
	}
}

// Query counts one query.
func (m *Metrics) Query(label keyspace.Label, took time.Duration, err error) {
	m.queries.WithLabelValues(string(label)).Observe(took.Seconds())
	if err != nil {
		m.queryFailures.WithLabelValues(string(label)).Inc()
	}
}

// Request counts one request to a loader.
func (m *Metrics) Request(label keyspace.Label, took time.Duration, err error) {
	m.requests.WithLabelValues(string(label)).Observe(took.Seconds())
	if err != nil {
		m.requestFailures.WithLabelValues(string(label)).Inc()
	}
}

// Window counts one opening of MONITOR.
func (m *Metrics) Window(open time.Duration, commands int) {
	m.samplerSeconds.Add(open.Seconds())
	m.samplerCommands.Add(float64(commands))
}

// Apps counts some of the apps' lookups.
func (m *Metrics) Apps(n hitrate.Counts) {
	m.apps.WithLabelValues("hit").Add(float64(n.Hits))
	m.apps.WithLabelValues("miss").Add(float64(n.Misses))
}

// Reload counts one attempt to reload the configuration.
func (m *Metrics) Reload(err error) {
	result := "applied"
	if err != nil {
		result = "refused"
	}
	m.reloads.WithLabelValues(result).Inc()
}
