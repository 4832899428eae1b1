package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the page
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	styleHash = sha256.Sum256([]byte(style))
	// The page has no script: the Refresh header keeps it live. So a key that escaped its quoting could run none either.
	policy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"style": func() template.CSS { return template.CSS(style) },
	"word":  display.Word, "line": display.Line,
	"number": display.Number[int], "number64": display.Number[int64], "plural": display.Plural, "rate": display.Rate,
	"percent": display.Percent, "relative": display.Relative,
	"unix":  func(seconds int64) time.Time { return time.Unix(seconds, 0) },
	"clock": func(t time.Time) string { return t.Format("15:04:05 MST") },
}).Parse(markup))

// Snapshot is what the page shows.
type Snapshot struct {
	Instance, Version string
	Problems          []string       // of this instance
	Report            *status.Report // nil while it is not connected
	Activity          []status.Slice
}

// view is a Snapshot arranged for the template.
type view struct {
	Snapshot
	Still    bool
	Troubles []string
	Trends   []trend

	Entries, Overdue int
	QueryLimit       float64
	Tabs             []tab
	Keyspace         status.Keyspace // the one that is shown in full
	Expiries         histogram
}

type tab struct {
	Name              keyspace.Label
	Current, Troubled bool
}

func (s Site) page(w http.ResponseWriter, r *http.Request) {
	v := newView(s.Snapshot(), keyspace.Label(r.URL.Query().Get("keyspace")))
	v.Still = r.URL.Query().Has("still")
	var body bytes.Buffer
	if err := page.Execute(&body, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if !v.Still {
		w.Header().Set("Refresh", strconv.Itoa(int(status.Step.Seconds())))
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	_, _ = body.WriteTo(w)
}

func newView(s Snapshot, chosen keyspace.Label) view {
	v := view{Snapshot: s, Trends: []trend{
		newTrend("Entries written", s.Activity, func(s status.Slice) int { return s.Written }),
		newTrend("SQL queries", s.Activity, func(s status.Slice) int { return s.Queries }),
	}}
	r := s.Report
	if r == nil {
		v.Troubles = append([]string{"not connected to Redis"}, s.Problems...)
		return v
	}
	if !slices.ContainsFunc(r.Instances, func(in status.Instance) bool { return in.Owner == s.Instance }) {
		v.Troubles = slices.Clone(s.Problems) // which the report then lacks
	}
	for _, err := range r.Errors {
		v.Troubles = append(v.Troubles, "not read: "+err)
	}
	troubled := map[keyspace.Label]bool{}
	for _, p := range r.Problems {
		v.Troubles, troubled[p.Keyspace] = append(v.Troubles, p.String()), true
	}
	for _, in := range r.Instances {
		v.QueryLimit += in.QueryLimit
	}
	v.Keyspace = r.Keyspaces[max(slices.IndexFunc(r.Keyspaces, func(ks status.Keyspace) bool { return ks.Name == chosen }), 0)]
	for _, ks := range r.Keyspaces {
		v.Tabs = append(v.Tabs, tab{ks.Name, ks.Name == v.Keyspace.Name, troubled[ks.Name]})
		if ks.Stats != nil {
			v.Entries, v.Overdue = v.Entries+ks.Stats.Entries(), v.Overdue+ks.Stats.Overdue
		}
	}
	if v.Keyspace.Stats != nil {
		v.Expiries = newHistogram(v.Keyspace, r.Time)
	}
	return v
}
