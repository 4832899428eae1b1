package binlog

import (
	"context"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/source"
)

// lookout stands before a stream's reader, and notes what the events say of the log itself.
type lookout struct {
	log     *Log
	reader  *reader
	stopped bool // the current file has ended with a clean shutdown
}

func (w *lookout) handle(ctx context.Context, e *replication.BinlogEvent) error {
	r := w.reader
	switch event := e.Event.(type) {
	case *replication.TableMapEvent:
		w.log.noteRow(string(event.Schema))
	case *replication.RotateEvent:
		// A file ends with a rotation or a shutdown. If the server has to make up a rotation to leave one that has
		// neither, it crashed, and its tables may have lost commits that are already in the cache.
		madeUp := e.Header.Flags&replication.LOG_EVENT_ARTIFICIAL_F != 0 || e.Header.Timestamp == 0
		restarted := madeUp && string(event.NextLogName) != r.at.File
		if restarted {
			w.log.forgetRows()
		}
		if restarted && !w.stopped {
			r.commit = source.Commit{From: r.at}
			if err := r.lose(ctx, "MySQL crashed, and may have lost its last commits"); err != nil {
				return err
			}
		}
		w.stopped = false
	default:
		w.stopped = w.stopped || e.Header.EventType == replication.STOP_EVENT
	}
	return r.handle(ctx, e)
}
