// Package monitor watches the commands that a server runs, in short MONITOR windows whose cost is bounded.
package monitor

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
)

// A window ends at the first of these limits. An open MONITOR slows every command, by some 60 ns for
// each byte that Redis 7.0 has to quote, and what it has not yet delivered counts toward maxmemory.
const (
	WindowTime     = 40 * time.Millisecond
	WindowCommands = 2000
	windowBytes    = 256 << 10
)

// The gap between windows is random so that no periodic load can keep in step with them. Its longest value
// leaves time to promote a busy key within two seconds of its first read.
const (
	MinGap = 700 * time.Millisecond
	MaxGap = 1300 * time.Millisecond
)

// Gap returns a random pause to make before the next window.
func Gap() time.Duration { return MinGap + rand.N(MaxGap-MinGap) }

// RefusedPause is how long to leave alone a server that refuses. Each refusal adds to its ACL log.
const RefusedPause = 10 * time.Minute

// ErrRefused says that a server denies MONITOR or does not have it.
var ErrRefused = errors.New("MONITOR is refused")

// Window is one opening of MONITOR on one server. Its times are by that server's clock, so they do not depend on
// how promptly we read.
type Window struct {
	Commands int
	Open     time.Duration
}

// Watch opens one window, on a connection that lasts no longer. It hands visit each command, and how far into
// the window that ran.
func Watch(ctx context.Context, s *redisconn.Store, addr string, visit func(l Line, after time.Duration)) (Window, error) {
	conn, err := s.DialStream(ctx, addr)
	if err != nil {
		return Window{}, err
	}
	defer conn.Close()
	if err := conn.Send([]string{"TIME"}, []string{"MONITOR"}); err != nil {
		return Window{}, err
	}
	quit, err := conn.QuitSoon()
	if err != nil {
		return Window{}, err
	}
	start, err := awaitStart(conn.Conn)
	if err != nil {
		return Window{}, err
	}
	if err := conn.SetReadDeadline(time.Now().Add(WindowTime)); err != nil {
		return Window{}, err
	}

	var w Window
	stream := bufio.NewReaderSize(&quitter{from: conn.Reader, quit: quit}, conn.Reader.Size())
	for size, midLine := 0, false; w.Commands < WindowCommands && size < windowBytes; {
		text, err := stream.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return Window{}, err
		}
		size += len(text)
		isTail := midLine
		midLine = err != nil
		if isTail {
			continue // only the head of a long line is parsed
		}
		l, ok := parseLine(text)
		if bytes.Equal(text, []byte("+OK\r\n")) || ok && l.at.Sub(start) > WindowTime {
			w.Open = WindowTime
			break
		}
		if w.Commands++; !ok {
			continue
		}
		w.Open = max(w.Open, l.at.Sub(start))
		visit(l, w.Open)
	}
	return w, nil
}

// awaitStart reads the answers to TIME and MONITOR, and returns the server's time as MONITOR began.
func awaitStart(conn *redisconn.Conn) (time.Time, error) {
	reply, err := conn.Receive()
	if err == nil {
		_, err = conn.Receive()
	}
	if forbidden(err) {
		return time.Time{}, fmt.Errorf("%w: %w", ErrRefused, err)
	} else if err != nil {
		return time.Time{}, err
	}
	if parts, _ := reply.([]any); len(parts) == 2 {
		if start, ok := parseTime(fmt.Sprint(parts[0]), fmt.Sprint(parts[1])); ok {
			return start, nil
		}
	}
	return time.Time{}, errors.New("the answer to TIME is not a time")
}

// forbidden tells a command that is denied or removed from a server that is busy, loading or full.
func forbidden(err error) bool {
	if !redisconn.Refused(err) {
		return false
	}
	code, text, _ := strings.Cut(err.Error(), " ")
	return code == "NOPERM" || code == "ERR" && !strings.HasPrefix(text, "max number of clients")
}

// quitter reads a connection, and sends QUIT when its deadline passes. Lines may still be on their way
// then; the answer to QUIT comes behind the last of them.
type quitter struct {
	from io.Reader
	quit func() error // nil once it has been called
}

func (q *quitter) Read(p []byte) (int, error) {
	n, err := q.from.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && q.quit != nil {
		q.quit, err = nil, q.quit()
	}
	return n, err
}
