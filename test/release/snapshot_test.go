package release

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// A snapshot is Redis's contents as text. Its first line has the time of the recording and the server's
// run_id. Each other line is a command, whose arguments are quoted as in Go where they need it.
const snapshotHeader = "# recorded at %d on %s"

var (
	runIDLine = regexp.MustCompile(`run_id:(\w+)`)
	bareWord  = regexp.MustCompile(`^[\w:{}.@/-]+$`)
	argument  = regexp.MustCompile("`[^`]*`" + `|"(?:[^"\\]|\\.)*"|\S+`)
	// timeOrWord takes whole words, so that digits within a token or a fraction are not taken for a time.
	timeOrWord = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|[\w.]+`)
)

// server returns Redis's time, in whole seconds, and its run_id.
func (w *world) server() (now time.Time, runID string) {
	w.t.Helper()
	now, err := w.rdb.Time(w.t.Context()).Result()
	testenv.Must(w.t, err)
	info, err := w.rdb.Info(w.t.Context(), "server").Result()
	testenv.Must(w.t, err)
	return now.Truncate(time.Second), runIDLine.FindStringSubmatch(info)[1]
}

// snapshot returns the lines that recreate the keys which match some patterns.
func (w *world) snapshot(patterns ...string) []string {
	w.t.Helper()
	now, runID := w.server()
	lines := []string{fmt.Sprintf(snapshotHeader, now.Unix(), runID)}
	add := func(args ...string) {
		for i, arg := range args {
			args[i] = quote(arg)
		}
		lines = append(lines, strings.Join(args, " "))
	}
	ctx := w.t.Context()
	for _, key := range w.keys(patterns...) {
		switch kind := w.rdb.Type(ctx, key).Val(); kind {
		case "string":
			add("SET", key, w.value(key))
		case "hash":
			fields := w.rdb.HGetAll(ctx, key).Val()
			for _, name := range slices.Sorted(maps.Keys(fields)) {
				add("HSET", key, name, fields[name])
			}
		case "set":
			for _, member := range slices.Sorted(slices.Values(w.rdb.SMembers(ctx, key).Val())) {
				add("SADD", key, member)
			}
		case "zset":
			for _, z := range w.rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
				add("ZADD", key, strconv.FormatFloat(z.Score, 'f', -1, 64), fmt.Sprint(z.Member))
			}
		default:
			w.t.Fatalf("cannot record %s, of type %q", key, kind)
		}
		if ttl := w.rdb.PTTL(ctx, key).Val(); ttl > 0 {
			add("PEXPIRE", key, strconv.FormatInt(ttl.Milliseconds(), 10))
		}
	}
	return lines
}

func (w *world) keys(patterns ...string) (keys []string) {
	w.t.Helper()
	for _, pattern := range patterns {
		matches, err := w.rdb.Keys(w.t.Context(), pattern).Result()
		testenv.Must(w.t, err)
		keys = append(keys, matches...)
	}
	slices.Sort(keys)
	return keys
}

func quote(arg string) string {
	switch {
	case bareWord.MatchString(arg):
		return arg
	case arg != "" && strconv.CanBackquote(arg):
		return "`" + arg + "`"
	}
	return strconv.QuoteToASCII(arg)
}

// load replays a snapshot as if it had been recorded on this server, now or some time ahead of now.
func (w *world) load(name string, ahead time.Duration) {
	w.t.Helper()
	binary(w.t) // The build comes first, so that the recorded state does not age during it.
	lines := w.readLines(w.t, name)
	var recorded int64
	var recordedRunID string
	_, err := fmt.Sscanf(lines[0], snapshotHeader, &recorded, &recordedRunID)
	testenv.Must(w.t, err)
	now, runID := w.server()

	pipe := w.rdb.Pipeline()
	for _, line := range lines[1:] {
		var args []any
		for _, arg := range argument.FindAllString(line, -1) {
			if !bareWord.MatchString(arg) {
				arg, err = strconv.Unquote(arg)
				testenv.Must(w.t, err)
			}
			if utf8.ValidString(arg) { // not a bitmap
				arg = moveTimes(strings.ReplaceAll(arg, recordedRunID, runID), time.Unix(recorded, 0), now.Add(ahead))
			}
			args = append(args, arg)
		}
		if args[0] == "PEXPIRE" {
			ttl, err := strconv.ParseInt(fmt.Sprint(args[2]), 10, 64)
			testenv.Must(w.t, err)
			args[2] = ttl + ahead.Milliseconds()
		}
		pipe.Do(w.t.Context(), args...)
	}
	_, err = pipe.Exec(w.t.Context())
	testenv.Must(w.t, err)
}

// moveTimes moves each time near one moment to the same distance from another. A time is written in
// RFC 3339, in Unix seconds or in Unix milliseconds.
func moveTimes(text string, from, to time.Time) string {
	near := func(t time.Time) bool { return t.Sub(from).Abs() < 60*24*time.Hour }
	by := to.Sub(from)
	return timeOrWord.ReplaceAllStringFunc(text, func(word string) string {
		t, err := time.Parse(time.RFC3339Nano, word)
		if err == nil && near(t) {
			return t.Add(by).Format(time.RFC3339Nano)
		}
		n, err := strconv.ParseInt(word, 10, 64)
		switch {
		case err == nil && near(time.Unix(n, 0)):
			return strconv.FormatInt(n+int64(by/time.Second), 10)
		case err == nil && near(time.UnixMilli(n)):
			return strconv.FormatInt(n+by.Milliseconds(), 10)
		}
		return word
	})
}
