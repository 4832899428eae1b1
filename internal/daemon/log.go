package daemon

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/health"
)

// NewLogger returns the log that a configuration asks for.
func NewLogger(cfg config.Log, output io.Writer) health.Log {
	opts := &hclog.LoggerOptions{Level: cfg.Level, JSONFormat: cfg.JSON, Output: output}
	if journalled, _ := journal.StderrIsJournalStream(); journalled && output == os.Stderr {
		opts.Output, opts.DisableTime = journalStream{output}, !cfg.JSON // the journal shows its own time
	}
	return health.NewLog(hclog.New(opts))
}

// journalStream starts each line with the priority that journald colours and filters it by.
type journalStream struct{ io.Writer }

var priorities = map[hclog.Level]journal.Priority{
	hclog.Trace: journal.PriDebug, hclog.Debug: journal.PriDebug,
	hclog.Info: journal.PriInfo, hclog.Warn: journal.PriWarning, hclog.Error: journal.PriErr,
}

func (j journalStream) LevelWrite(level hclog.Level, entry []byte) (int, error) {
	var marked []byte
	for line := range bytes.Lines(entry) {
		marked = fmt.Appendf(marked, "<%d>%s", priorities[level], line)
	}
	_, err := j.Write(marked)
	return len(entry), err
}
