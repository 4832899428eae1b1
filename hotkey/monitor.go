package hotkey

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
)

// A window ends at the first of these limits. An open MONITOR slows every command, by some 60 ns for
// each byte that Redis 7.0 has to quote, and what it has not yet delivered counts toward maxmemory.
const (
	windowTime     = 40 * time.Millisecond
	windowCommands = 2000
	windowBytes    = 256 << 10
)

var errRefused = errors.New("MONITOR is refused")

// read is one read of a key, some time into a window.
type read struct {
	key   string
	hash  bool
	after time.Duration
}

// capture is one window on one server. Its times are by that server's clock, so they do not depend on
// how promptly we read.
type capture struct {
	reads    []read
	counters []string // the keys that were changed in place
	commands int
	open     time.Duration
}

// monitor captures one window, on a connection that lasts no longer.
func monitor(ctx context.Context, s *redisconn.Store, addr string) (capture, error) {
	conn, err := s.Dial(ctx, addr)
	if err != nil {
		return capture{}, err
	}
	defer conn.Close()
	start, err := startMonitor(conn)
	if err != nil {
		return capture{}, err
	}
	if err := conn.SetReadDeadline(time.Now().Add(windowTime)); err != nil {
		return capture{}, err
	}

	var c capture
	stream := bufio.NewReaderSize(&quitter{conn: conn}, conn.Reader.Size())
	for size, midLine := 0, false; c.commands < windowCommands && size < windowBytes; {
		text, err := stream.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return capture{}, err
		}
		size += len(text)
		isTail := midLine
		midLine = err != nil
		if isTail {
			continue // only the head of a long line is parsed
		}
		l, ok := parseLine(text)
		if bytes.Equal(text, []byte("+OK\r\n")) || ok && l.at.Sub(start) > windowTime {
			c.open = windowTime
			break
		}
		if c.commands++; !ok {
			continue
		}
		c.open = max(c.open, l.at.Sub(start))
		if l.database == s.Database() && l.counts {
			c.counters = append(c.counters, l.keys...)
		} else if l.database == s.Database() {
			for _, key := range l.keys {
				c.reads = append(c.reads, read{key, l.hash, c.open})
			}
		}
	}
	return c, nil
}

// startMonitor returns the server's time as MONITOR began.
func startMonitor(conn *redisconn.Conn) (time.Time, error) {
	if err := conn.Send([]string{"TIME"}, []string{"MONITOR"}); err != nil {
		return time.Time{}, err
	}
	reply, err := conn.Receive()
	if err == nil {
		_, err = conn.Receive()
	}
	if forbidden(err) {
		return time.Time{}, fmt.Errorf("%w: %w", errRefused, err)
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
	conn *redisconn.Conn
	quit bool
}

func (q *quitter) Read(p []byte) (int, error) {
	n, err := q.conn.Reader.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && !q.quit {
		q.quit, err = true, q.conn.Send([]string{"QUIT"})
	}
	return n, err
}
