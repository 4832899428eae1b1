package hotkey

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// line is one command as MONITOR shows it:
//
//	+1798218220.000123 [0 127.0.0.1:50412] "get" "product:\xe4\xb8\x80"
//
// Lines hold cached values, so none may reach a log or an error.
type line struct {
	at       time.Time
	database int
	keys     []string // those that the command reads, if it is GET, HGET or one of their kin
	hash     bool     // it reads a hash
	counts   bool     // it is INCR or one of its kin instead, and keys has the one that it changes
}

// parseLine takes a line apart. Of one that was cut short, it returns the keys that are whole.
func parseLine(text []byte) (l line, ok bool) {
	stamp, text, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("+")), []byte(" ["))
	seconds, micros, _ := bytes.Cut(stamp, []byte("."))
	database, text, _ := bytes.Cut(text, []byte(" "))
	if l.at, ok = parseTime(string(seconds), string(micros)); !ok {
		return line{}, false
	}
	var err error
	l.database, err = strconv.Atoi(string(database))
	// The client is "lua", a socket's path or an address, which may have brackets of its own.
	if _, text, ok = bytes.Cut(text, []byte(`] "`)); !ok || err != nil {
		return line{}, false
	}

	name, text, _ := bytes.Cut(text, []byte(`"`))
	var many bool
	switch string(bytes.ToLower(name)) {
	case "mget":
		many = true
	case "get", "getex":
	case "hget", "hmget", "hgetall", "hvals", "hgetex":
		l.hash = true
	case "incr", "incrby", "incrbyfloat", "decr", "decrby", "append", "setrange", "setbit", "bitfield", "hincrby", "hincrbyfloat":
		l.counts = true
	default:
		return l, true
	}
	// Redis quotes an argument in a way that Go reads too.
	for rest := string(text); many || l.keys == nil; {
		rest, ok = strings.CutPrefix(rest, " ")
		quoted, err := strconv.QuotedPrefix(rest)
		if !ok || err != nil {
			break
		}
		key, _ := strconv.Unquote(quoted)
		l.keys, rest = append(l.keys, key), rest[len(quoted):]
	}
	return l, true
}

func parseTime(seconds, micros string) (time.Time, bool) {
	s, errS := strconv.ParseUint(seconds, 10, 40)
	us, errUs := strconv.ParseUint(micros, 10, 20)
	return time.Unix(int64(s), int64(us)*1000), errS == nil && errUs == nil
}
