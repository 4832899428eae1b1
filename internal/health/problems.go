package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Problem is something that is configured and is not happening.
type Problem struct {
	Keyspace string `json:"keyspace,omitempty"`
	Worker   string `json:"worker,omitempty"` // the name of the logger that reported it
	Key      string `json:"key,omitempty"`    // one that it befell, if it is about some keys and not all
	Text     string `json:"text"`
}

// Log is a logger that also keeps the problems that are reported through it, or through the loggers
// made from it, so that status and the metrics show what the log says.
type Log struct {
	hclog.Logger
	open *openProblems
}

type openProblems struct {
	mu sync.Mutex
	by map[string]openProblem
}

type openProblem struct {
	Problem
	until time.Time
}

// NewLog returns a Log with no problems.
func NewLog(log hclog.Logger) Log {
	return Log{log, &openProblems{by: map[string]openProblem{}}}
}

// With implements hclog.Logger.
func (l Log) With(args ...any) hclog.Logger { return Log{l.Logger.With(args...), l.open} }

// Named implements hclog.Logger.
func (l Log) Named(name string) hclog.Logger { return Log{l.Logger.Named(name), l.open} }

// Problems returns the problems that have neither been resolved nor lapsed.
func (l Log) Problems() (all []Problem) {
	l.open.mu.Lock()
	defer l.open.mu.Unlock()
	maps.DeleteFunc(l.open.by, func(_ string, p openProblem) bool { return time.Now().After(p.until) })
	for _, p := range l.open.by {
		all = append(all, p.Problem)
	}
	slices.SortFunc(all, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Keyspace, b.Keyspace), cmp.Compare(a.Text, b.Text))
	})
	return all
}

// Warn records a problem, and logs it if it is new.
func Warn(log hclog.Logger, life time.Duration, message string, args ...any) {
	if Record(log, life, message, args...) {
		log.Warn(message, args...)
	}
}

// Record keeps a problem, which lapses unless it is recorded again within its life. One message of one
// logger is one problem.
func Record(log hclog.Logger, life time.Duration, message string, args ...any) (isNew bool) {
	l, ok := log.(Log)
	if !ok {
		return true
	}
	key, p := l.key(message), l.describe(message, args)
	l.open.mu.Lock()
	defer l.open.mu.Unlock()
	isNew = time.Now().After(l.open.by[key].until)
	l.open.by[key] = openProblem{p, time.Now().Add(life)}
	return isNew
}

// Resolve ends a problem.
func Resolve(log hclog.Logger, message string) {
	if l, ok := log.(Log); ok {
		l.open.mu.Lock()
		defer l.open.mu.Unlock()
		delete(l.open.by, l.key(message))
	}
}

func (l Log) key(message string) string { return fmt.Sprint(l.Name(), l.ImpliedArgs(), message) }

func (l Log) describe(message string, args []any) (p Problem) {
	var details []string
	for pair := range slices.Chunk(slices.Concat(l.ImpliedArgs(), args), 2) {
		value := fmt.Sprint(pair[1])
		switch pair[0] {
		case "keyspace":
			p.Keyspace = value
			continue
		case "key":
			p.Key = value
		}
		details = append(details, fmt.Sprintf("%v: %.300s", pair[0], value))
	}
	p.Worker = l.Name()
	p.Text = strings.TrimPrefix(l.Name()+": "+message, ": ")
	if details != nil {
		p.Text += " (" + strings.Join(details, ", ") + ")"
	}
	return p
}
