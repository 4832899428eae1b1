package wal

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
)

// There are two ways in which even a temporary slot can harm its server. Stoker gives up the stream rather than do either.

// synchronous says which streams the server's commits wait for. The server takes any stream whose name fits for a standby,
// and a stream cannot decline. Commits would then wait for Stoker, and count as safe though no standby had them.
type synchronous struct {
	Standbys    string
	Application string // the stream's name too
}

const synchronousColumns = "current_setting('synchronous_standby_names') AS standbys, current_setting('application_name') AS application"

var errSynchronous = problem.New("synchronous_standby_names has * or Stoker's application_name, so commits would wait for Stoker in place of a standby; " +
	"list the standbys in it by their own names")

// standbyName finds the names in a setting such as ANY 1 (a, "b c").
var standbyName = regexp.MustCompile(`(?:"[^"]*")+|[^\s,()"]+`)

func (s synchronous) includesStream() bool {
	return slices.ContainsFunc(standbyName.FindAllString(s.Standbys, -1), func(name string) bool {
		if inner, quoted := strings.CutPrefix(name, `"`); quoted {
			name = strings.ReplaceAll(strings.TrimSuffix(inner, `"`), `""`, `"`)
		}
		return name == "*" || strings.EqualFold(name, s.Application)
	})
}

// hoards is true of a slot that keeps too much of the log. Whatever has been acknowledged, a slot keeps all since the oldest
// open transaction first wrote. A server that has a limit of its own ends the stream itself.
const hoards = `COALESCE(current_setting('max_slot_wal_keep_size') = '-1'
	AND flushed - restart_lsn > 4 * pg_size_bytes(current_setting('max_wal_size')), false)`

var errHoards = problem.New("the stream was ended because its slot kept over four times max_wal_size of the log, for a long transaction or a backlog; " +
	"to allow more, set max_slot_wal_keep_size")
