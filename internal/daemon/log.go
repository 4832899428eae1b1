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
	if journalled(output) {
		opts.Output, opts.DisableTime = journalStream{output}, !cfg.JSON // the journal shows its own time
	}
	return health.NewLog(hclog.New(opts))
}

// PrintError writes a line that says why a command failed. In the journal it has the priority of an error.
func PrintError(output io.Writer, line string) {
	if journalled(output) {
		line = fmt.Sprintf("<%d>%s", journal.PriErr, line)
	}
	_, _ = fmt.Fprintln(output, line)
}

func journalled(output io.Writer) bool {
	stderrIs, _ := journal.StderrIsJournalStream()
	return stderrIs && output == os.Stderr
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
