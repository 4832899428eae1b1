// Package check compares a configuration with the servers that it names, and gives a cure for each fault.
// It writes nothing, runs one query at a time on each server, and reads a sample of bounded size from each.
package check

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Skipped Level = "skipped" // the server would not say
	Warning Level = "warning" // Stoker works, at some cost or risk
	Problem Level = "problem" // Stoker cannot do what the configuration asks, or would do harm
)

// Finding is the outcome of one check. Its text may quote keys and servers, but no cached value.
type Finding struct {
	Level    Level  `json:"level"`
	Check    string `json:"check"`
	Keyspace string `json:"keyspace,omitempty"`
	Text     string `json:"text"`
	Cure     string `json:"cure,omitempty"` // every level but OK has one
}

// Report is findings in the order in which they were made.
type Report []Finding

// Count returns the number of findings of a level.
func (r Report) Count(level Level) (n int) {
	for _, f := range r {
		if f.Level == level {
			n++
		}
	}
	return n
}

// A topic adds the findings of one check to a report.
type topic struct {
	report          *Report
	check, keyspace string
}

func (r *Report) on(check string) topic { return topic{report: r, check: check} }

func (t topic) of(ks *keyspace.Keyspace) topic {
	t.keyspace = string(ks.Label)
	return t
}

// add leaves out a repeat, such as the second of two primaries that are set up alike would give.
func (t topic) add(level Level, text, cure string) {
	text = strings.TrimPrefix(text, t.check+": ") // a server's errors start with its name
	if f := (Finding{level, t.check, t.keyspace, text, cure}); !slices.Contains(*t.report, f) {
		*t.report = append(*t.report, f)
	}
}

// addProblem adds a problem with its own cure, or else with another.
func (t topic) addProblem(level Level, p problem.Problem, otherCure string) {
	t.add(level, p.Cause, cmp.Or(p.Cure, otherCure))
}

func (t topic) ok(format string, args ...any) { t.add(OK, fmt.Sprintf(format, args...), "") }

// Invalid turns an error of config.Load into findings.
func Invalid(err *config.Error) (r Report) {
	for _, p := range err.Problems() {
		r.on("config").addProblem(Problem, p, "correct the file")
	}
	return r
}

// Offline checks what a valid configuration shows by itself.
func Offline(cfg *config.Config) Report {
	var r Report
	t := r.on("config")
	t.ok("valid, with %s", counted(len(cfg.All), "keyspace"))
	if host, _, err := net.SplitHostPort(cfg.Listen); err == nil && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		t.add(Warning, fmt.Sprintf("whoever can reach %s sees the names of hot keys, with no login", cfg.Listen),
			"let only trusted hosts reach that port, or set http.listen to a loopback address")
	}
	if cfg.Secrets != "" { // so the configuration is the installed service's
		r.sandbox(cfg)
	}
	for _, ks := range cfg.Keyspaces {
		if ks.Prewarm != nil && !ks.Keys.Single() && ks.Timing.Jitter == 0 && !ks.AppWrites() {
			t.of(ks).add(Warning, "with no jitter, the keys of one prewarm all expire together", "remove jitter, which then is a tenth of ttl")
		}
		if ks.Restore && !ks.Logical && !ks.AppWrites() {
			t.of(ks).add(Warning, "an app that fills its own misses does not need restore, which caches the old row for a moment if the app deletes a key before it commits",
				"remove restore, unless the app takes a missing key for a missing row")
		}
		if l := ks.Loader; l != nil && len(l.Headers) > 0 && !l.URL.Private() {
			t.of(ks).add(Warning, "the loader's headers cross the network unencrypted", "use an https URL, or a loopback address")
		}
		if ks.Restore && ks.Prewarm == nil {
			t.of(ks).add(Warning, "restore cannot make up for the deletes that it misses while no daemon is listening", "add a prewarm block")
		}
	}
	return r
}

// Online adds the checks that ask the servers. One that is down does not stop the checks of the other.
func Online(ctx context.Context, cfg *config.Config) Report {
	r := Offline(cfg)
	cache := r.connectRedis(ctx, cfg)
	if cache != nil {
		defer cache.Close()
	}
	tables := r.surveySources(ctx, cfg)
	var censuses map[*keyspace.Keyspace]*census
	if cache != nil {
		censuses = r.countEntries(ctx, cache, cfg.All)
	}
	for _, ks := range cfg.Keyspaces {
		if ks.Loader != nil {
			r.loader(ctx, cache, ks, tableOf(tables, ks), censuses[ks])
		}
	}
	if cache != nil {
		r.formats(ctx, cfg, tables)
		r.memory(cache.primaries, tables, censuses)
	}
	for _, src := range cfg.Sources() {
		var findings Report
		findings.budget(src, tables, censuses)
		r.addFrom(src, findings)
	}
	return r
}

func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "ry"); ok {
		return fmt.Sprintf("%d %sries", n, stem)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// listed joins the first few of some users' words.
func listed(words []string) string {
	const most = 20
	var shown []string
	for _, word := range words[:min(len(words), most)] {
		shown = append(shown, display.Word(fmt.Sprintf("%.80s", word)))
	}
	if len(words) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(words)-most))
	}
	return strings.Join(shown, ", ")
}

// oneLine gives errors that were joined as one sentence.
func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }
