//go:build faults

package faults

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"
)

// meter records the queries that pass a proxy.
type meter struct {
	shared bool // by two daemons, each with a budget

	mu      sync.Mutex
	queries []query
}

type query struct {
	text string
	at   time.Time
	link *link
}

// ofStream matches the one query on the binlog's own connection, which is outside the budget: it asks which server that is.
var ofStream = regexp.MustCompile(`^SELECT (@@server_uuid|CONCAT\(@@GLOBAL\.server_id, [^)]*\))$`)

func newMeter(sql *proxy) *meter {
	m := &meter{}
	sql.on(`(?:\x00\x03(?:\x00\x01)?|^`+postgresQuery+`)((?:SELECT|WITH) .{0,200})`, func(l *link, match []string) {
		if ofStream.MatchString(match[1]) {
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.queries = append(m.queries, query{match[1], time.Now(), l})
	})
	return m
}

// matching returns the queries so far whose start matches a pattern.
func (m *meter) matching(pattern string) []query {
	re := regexp.MustCompile("(?s)" + pattern)
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.queries), func(q query) bool { return !re.MatchString(q.text) })
}

// kept checks the budget over every stretch of time. However late the proxy runs, it can see at most
// one query of each connection in a later stretch than it was paid for in.
func (m *meter) kept(rate int) error {
	queries, lastUse := m.matching(""), map[*link]int{}
	for i, q := range queries {
		lastUse[q.link] = i
	}
	burst, connections := 1+max(1, rate/20), maxConnections // the first is what the budget lets be sent at once
	if m.shared {
		rate, burst, connections = 2*rate, 2*burst, 2*connections
	}
	open, excess := map[*link]bool{}, 0.0
	for i, q := range queries {
		if i > 0 {
			excess = max(0, excess-q.at.Sub(queries[i-1].at).Seconds()*float64(rate))
		}
		if excess++; excess > float64(burst+connections) {
			return fmt.Errorf("at %s the daemon was %.0f queries ahead of its %d a second", q.at.Format(time.TimeOnly), excess, rate)
		}
		if open[q.link] = true; len(open) > connections {
			return fmt.Errorf("at %s the daemon used %d connections", q.at.Format(time.TimeOnly), len(open))
		}
		if lastUse[q.link] == i {
			delete(open, q.link)
		}
	}
	return nil
}

// usage is what a daemon holds on to, by metric.
type usage map[string]float64

// leeway is how far above normal each may stay, since pools and queues keep their size. The runtime
// aims its next collection at twice the live heap.
var leeway = usage{"go_goroutines": 15, "go_memstats_next_gc_bytes": 32 << 20, "process_open_fds": 100}

var listening = regexp.MustCompile(`listening: url=(\S+)`)

func (d *daemon) usage() (usage, error) {
	url := listening.FindStringSubmatch(d.Stderr.String())
	if url == nil {
		return nil, errors.New("the daemon is not listening")
	}
	response, err := (&http.Client{Timeout: patience}).Get(url[1] + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	u := usage{}
	for name := range leeway {
		value := regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindSubmatch(text)
		if value == nil {
			return nil, errors.Join(err, fmt.Errorf("there is no metric %s", name))
		}
		u[name], _ = strconv.ParseFloat(string(value[1]), 64)
	}
	return u, err
}

func (w *world) usageIsNormal() error {
	var errs []error
	for _, d := range w.daemons {
		if d.Ended() {
			continue
		}
		now, err := d.usage()
		errs = append(errs, err)
		for name, value := range now {
			errs = append(errs, expect(value <= w.normal[name]+leeway[name], "%s is %.0f, and was %.0f", name, value, w.normal[name]))
		}
	}
	return errors.Join(errs...)
}
