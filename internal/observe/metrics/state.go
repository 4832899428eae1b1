package metrics

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cache-stoker/stoker/internal/clientsync"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// State is what is read at each scrape, rather than counted.
type State struct {
	Health health.Status

	// The rest is set only while the daemon is connected, which a Report shows.
	Report         *status.Report
	Budgets        map[string]budget.State // by source
	Paused         bool
	Queued, Timers int
	Clients        map[keyspace.Label]clientsync.Totals
}

// collector is unchecked, which lets each series be declared where it is computed.
type collector func() State

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, e := c(), emitter{out: out}
	e.gauge("stoker_stuck_tasks", "Tasks that have neither succeeded nor failed for 30 s.", float64(len(s.Health.Stuck)))
	for _, kind := range []health.Kind{health.Redis, health.MySQL, health.Postgres, health.Loader} {
		failing := slices.ContainsFunc(s.Health.Failing, func(server health.Server) bool { return server.Kind == kind })
		e.with("server", string(kind)).gauge("stoker_server_failing", "Whether work on a server has been failing for 30 s.", one(failing))
	}
	if s.Report == nil {
		return
	}
	e.gauge("stoker_queued_keys", "Keys that wait for the refresher.", float64(s.Queued))
	e.gauge("stoker_timers", "Entries that have a timer for their expiry.", float64(s.Timers))
	for source, b := range s.Budgets {
		if source == "mysql" || source == "postgres" { // its series have no label, as with one source
			e.budget(b)
		} else {
			e.with("source", source).budget(b)
		}
	}
	e.gauge("stoker_paused", "Whether database work is paused.", one(s.Paused))
	for label, totals := range s.Clients {
		e.with("keyspace", string(label)).clients(totals)
	}
	e.report(s.Report)
}

func (e emitter) budget(b budget.State) {
	e.gauge("stoker_budget_connections_in_use", "Connections at work.", float64(b.InUse))
	e.gauge("stoker_budget_max_connections", "The setting max_connections, or a loader's max_concurrency.", float64(b.Connections))
	e.gauge("stoker_budget_max_queries_per_second", "The setting max_queries_per_second, or a loader's max_requests_per_second; 0 for no limit.", b.QueriesPerSecond)
	e.gauge("stoker_budget_waiters", "Batches that wait for the budget.", float64(b.Waiting))
}

func (e emitter) clients(t clientsync.Totals) {
	for result, n := range map[string]int64{"hit": t.Hits, "local_hit": t.LocalHits, "miss": t.Misses} {
		e.with("result", result).counter("stoker_client_reads_total", "Reads by Go clients.", n)
	}
	e.counter("stoker_client_filter_rejections_total", "Go clients' misses that the filter turned away.", t.Rejections)
	e.counter("stoker_client_filter_false_positives_total", "Ids that the filter passed and that had no row.", t.FalsePositives)
	e.counter("stoker_client_loads_total", "Calls of Go clients' loaders.", t.Loads)
	e.counter("stoker_client_refusals_total", "Go clients' misses that a limit or a deadline left unanswered.", t.Refusals)
	e.histogram("stoker_client_lock_wait_seconds", "How long Go clients waited for another's lock.", t.LockWait)
	e.histogram("stoker_client_lock_hold_seconds", "How long Go clients held a lock.", t.LockHold)
}

// emitter sends series that share some labels.
type emitter struct {
	out           chan<- prometheus.Metric
	names, values []string
}

func (e emitter) with(name, value string) emitter {
	return emitter{e.out, append(slices.Clip(e.names), name), append(slices.Clip(e.values), value)}
}

func (e emitter) gauge(name, help string, value float64) {
	e.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, e.names, nil), prometheus.GaugeValue, value, e.values...)
}

// timestamp leaves out a time that is zero.
func (e emitter) timestamp(name, help string, t time.Time) {
	if !t.IsZero() {
		e.gauge(name, help, float64(t.UnixMilli())/1000)
	}
}

func (e emitter) counter(name, help string, n int64) {
	e.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, e.names, nil), prometheus.CounterValue, float64(n), e.values...)
}

func (e emitter) histogram(name, help string, h clientsync.Histogram) {
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, bound := range clientsync.Bounds {
		below += uint64(h.Buckets[i])
		buckets[bound.Seconds()] = below
	}
	e.out <- prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, e.names, nil), uint64(h.Count()), h.Seconds(), buckets, e.values...)
}

func one(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// report exports what is in Redis, and so is the same on every instance.
func (e emitter) report(r *status.Report) {
	e.gauge("stoker_report_errors", "Errors in reading the metrics that come from Redis, some of which are then missing.", float64(len(r.Errors)))
	e.gauge("stoker_instances", "Daemons that are running.", float64(len(r.Instances)))
	problems := map[keyspace.Label]float64{}
	for _, p := range r.Problems {
		problems[p.Keyspace]++
	}
	const problemsHelp = "The problems that `stoker status` lists; with no keyspace, those of the deployment as a whole."
	e.with("keyspace", "").gauge("stoker_problems", problemsHelp, problems[""])
	for _, p := range r.Primaries {
		if e := e.with("redis", p.Address); !p.Swept.IsZero() {
			e.timestamp("stoker_sweep_last_timestamp_seconds", "When a primary's last sweep ended.", p.Swept)
			e.gauge("stoker_sweep_duration_seconds", "How long that sweep took.", p.SweepSeconds)
		}
	}
	for _, ks := range r.Keyspaces {
		e := e.with("keyspace", string(ks.Name))
		e.gauge("stoker_problems", problemsHelp, problems[ks.Name])
		e.gauge("stoker_held", "Whether no value is written, because the app's entries contradict the format.", one(ks.Held != ""))
		if ks.Format != nil {
			e.gauge("stoker_format_unknown", "Whether no key is filled, because the format is neither stated nor proven.", one(ks.FormatUnknown()))
		}
		if ks.Loads() {
			e.gauge("stoker_ttl_seconds", "The setting ttl.", ks.TTLSeconds)
			e.gauge("stoker_hot_keys", "Keys that are hot.", float64(ks.HotKeys))
		}
		if ks.Follow != nil {
			e.follow(ks.Follow)
		}
		if ks.Proof != nil {
			e.proof(ks.Proof)
		}
		if ks.Stats != nil {
			e.entries(ks.Stats)
		}
		if ks.Filter != nil {
			e.filter(ks.Filter)
		}
		if a := ks.Audit; a != nil {
			if share, ok := a.Consistent(); ok {
				e.gauge("stoker_audit_consistent_ratio", "The share of the last audit's sample that matched the database.", share)
			}
			e.gauge("stoker_audit_rejected_keys", "Real keys that the filter turned away in the last audit.", float64(a.Rejected))
		}
		for _, j := range ks.Jobs {
			e.with("kind", string(j.Kind)).job(j)
		}
	}
}

func (e emitter) proof(p *status.Proof) {
	e.gauge("stoker_audit_checked_entries", "Entries that the continuous audit compared with their rows in the last hour.", float64(p.LastHour.Checked))
	e.gauge("stoker_audit_wrong_entries", "Those that were wrong.", float64(p.LastHour.Wrong))
	e.gauge("stoker_audit_unexplained_entries", "Those that the follower should have put right; 0 with no follower.", float64(p.LastHour.Unexplained))
	if !p.Since.IsZero() {
		e.gauge("stoker_audit_pass_seconds", "How long a pass over every entry takes, at the pace of the sweeps.", p.PassSeconds)
		e.timestamp("stoker_audit_since_timestamp_seconds", "Every entry has been compared with its row since this.", p.Since)
	}
}

func (e emitter) entries(c *keystats.Stats) {
	forms := map[string]int{"plain": c.Plain, "envelope": c.Envelopes, "marker": c.Markers, "unreadable": c.Unreadable, "oversize": c.Oversize}
	for form, n := range forms {
		e.with("form", form).gauge("stoker_entries", "Entries at the last sweep.", float64(n))
	}
	e.gauge("stoker_overdue_entries", "Envelopes that were past their expiry at the last sweep.", float64(c.Overdue))
	e.gauge("stoker_overdue_seconds", "How far past it the most overdue was.", c.OverdueSeconds)
	e.gauge("stoker_idle_entries", "Envelopes that stop_after_idle had let expire.", float64(c.Idle))
	e.gauge("stoker_peak_expiries", "The most entries that are to expire in one second.", float64(c.PeakExpiries))
	e.gauge("stoker_long_locks", "Locks that have no TTL or have been held for over 30 s.", float64(c.LongLocks))
}

func (e emitter) filter(f *status.Filter) {
	e.gauge("stoker_filter_usable", "Whether the Bloom filter is whole and in use.", one(f.Usable()))
	e.gauge("stoker_filter_bytes", "Its size.", float64(f.Bytes))
	e.gauge("stoker_filter_ids", "The ids in its last build.", float64(f.IDs))
	e.gauge("stoker_filter_added_keys", "The keys announced since.", float64(f.Added))
	e.gauge("stoker_filter_false_positive_ratio", "Its error rate, estimated from the bits that are set.", f.FalsePositiveRate)
	e.gauge("stoker_filter_target_ratio", "The setting false_positive_rate.", f.Target)
}

func (e emitter) follow(f *status.Follow) {
	e.gauge("stoker_follow_behind", "Whether the lag is over 5 s, or changes have not been followed yet.", one(f.Behind))
	if f.LagSeconds != nil {
		e.gauge("stoker_follow_lag_seconds", "Every change older than this has reached the cache. Up to about 1.25 is no delay, as it is measured once a second.", *f.LagSeconds)
	}
	if l := f.Latency; l != nil {
		e.gauge("stoker_follow_latency_p50_seconds", "Half of the keys that changed in the last hour reached the cache within this.", l.P50Seconds)
		e.gauge("stoker_follow_latency_p99_seconds", "99% of them did within this.", l.P99Seconds)
	}
	if number, err := strconv.ParseUint(strings.TrimPrefix(path.Ext(f.File), "."), 10, 64); err == nil {
		e.gauge("stoker_follow_file_number", "The number of the binlog file that holds the saved position.", float64(number))
		e.gauge("stoker_follow_offset_bytes", "The saved position's offset in that file.", float64(f.Offset))
	}
	e.counter("stoker_follow_events_total", "Changes that concerned the keyspace.", f.Events)
	e.counter("stoker_follow_keys_total", "Keys that those changes named, whether cached or not.", f.Keys)
	e.counter("stoker_follow_resyncs_total", "Resyncs that were asked for; several may share a run.", f.Resyncs)
}

func (e emitter) job(j status.Job) {
	e.gauge("stoker_job_due", "Whether a job should run now. It stays due until a run comes to its end.", one(j.Due != ""))
	e.gauge("stoker_job_running", "Whether it is running.", one(j.Runner != ""))
	e.gauge("stoker_job_failed", "Whether its latest run ended in an error.", one(j.Failure() != ""))
	var done int64
	if j.Unfinished != nil {
		done = j.Unfinished.Done
	}
	e.gauge("stoker_job_progress_ids", "The ids that its unfinished run has covered.", float64(done))
	e.timestamp("stoker_job_next_timestamp_seconds", "When its schedule next calls for it.", j.Next)
	if j.Last != nil {
		e.timestamp("stoker_job_last_timestamp_seconds", "When its last whole run ended.", j.Last.Updated)
		e.gauge("stoker_job_duration_seconds", "How long that run took.", j.Last.Updated.Sub(j.Last.Began).Seconds())
	}
}
