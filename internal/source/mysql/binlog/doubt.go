package binlog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

// A server may leave a database out of its log and not say so; see mysql.LogDoubt. Until a row shows that it does not,
// a log that stands still proves nothing.

// lookForRowsLimit bounds the time for which lookForRows reads.
const lookForRowsLimit = 3 * time.Second

func (l *Log) noteRow(schema string) { l.logged.LoadOrStore(strings.ToLower(schema), true) }

func (l *Log) hasLogged(schema string) bool {
	_, seen := l.logged.Load(strings.ToLower(schema))
	return seen
}

// forgetRows is for another server, or one that has restarted, and so may have other settings.
func (l *Log) forgetRows() {
	l.logged.Clear()
	l.looked.Store(false)
}

// doubt returns the problem of a followed database that may be left out of the log, or nil.
func (l *Log) doubt() error {
	for _, doubt := range l.known().Doubts {
		if !slices.ContainsFunc(doubt.EndedBy, l.hasLogged) {
			return doubt.Problem
		}
	}
	return nil
}

// lookForRows tries once to end the doubts with the rows of the current file. An earlier file may be from before a
// restart, and so from other settings. If it fails, they stand until a stream shows a row.
func (l *Log) lookForRows(ctx context.Context) {
	if l.doubt() == nil || l.looked.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookForRowsLimit)
	defer cancel()
	end := l.known().End
	start := end
	start.Offset = firstEvent
	_ = l.Read(ctx, start, nil, onPassed(func(p source.Position) {
		if p.Compare(end) >= 0 || l.doubt() == nil {
			cancel()
		}
	}))
}
