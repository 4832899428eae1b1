package redisconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	pingEvery = 3 * time.Second
	// silence ends a connection. It outlasts a server's usual stalls, since a new one costs a catch-up.
	silence = 12 * time.Second
)

// ErrNoTracking says that the server lacks CLIENT TRACKING, or keeps it from this user.
var ErrNoTracking = errors.New("CLIENT TRACKING is not allowed")

// ErrUnsafeFeed says that a feed was not opened, because it could fill Redis if this process froze.
var ErrUnsafeFeed = errors.New("a frozen daemon's unread messages could fill Redis")

// feed is a connection on which Redis names the keys under some prefixes that are touched.
type feed struct {
	conn     *Conn
	prefixes []string
	// unsafe says why Redis might buffer more for it than half its maxmemory; nil if it would not.
	unsafe error
	close  func()

	mu    sync.Mutex
	pings []chan struct{} // one for each PING that has no answer yet, oldest first
	ended <-chan struct{}
}

// openFeed opens a feed that lasts until it is closed. ctx bounds only the opening.
func (s *Store) openFeed(ctx context.Context, sh Shard, prefixes []string, evenIfUnsafe bool) (_ *feed, err error) {
	memory, err := ReadInfo(ctx, s.Node(sh.Addr), "memory")
	if err != nil {
		return nil, err
	}
	f := &feed{prefixes: prefixes}
	if !memory.CanBuffer(StreamLimit) {
		f.unsafe = fmt.Errorf("%w: its maxmemory is below %d MiB", ErrUnsafeFeed, 2*StreamLimit>>20)
		if !evenIfUnsafe {
			return nil, f.unsafe
		}
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	defer func() {
		if err != nil {
			end()
		}
	}()
	stream, err := s.DialStream(life, sh.Addr)
	switch {
	case err != nil:
		return nil, err
	case !stream.resp3:
		return nil, fmt.Errorf("%w: the server refuses HELLO 3", ErrNoTracking)
	case !stream.limited:
		f.unsafe = fmt.Errorf("%w: grant the user +subscribe and &%s", ErrUnsafeFeed, StreamChannel)
		if !evenIfUnsafe {
			return nil, f.unsafe
		}
	}
	command := []string{"CLIENT", "TRACKING", "ON", "BCAST"}
	for _, prefix := range prefixes {
		command = append(command, "PREFIX", prefix)
	}
	_, err = stream.Do(command...)
	if Denied(err) {
		return nil, fmt.Errorf("%w: %w", ErrNoTracking, err)
	}
	f.conn, f.close, f.ended = stream.Conn, end, life.Done()
	return f, cmp.Or(err, stream.SetDeadline(time.Time{}))
}

// prefixes covers the keyspaces with prefixes of which none starts with another, as Redis demands.
func prefixes(keyspaces keyspace.Set) (cover []string) {
	var all []string
	for _, ks := range keyspaces {
		all = append(all, ks.Keys.Prefix())
	}
	slices.Sort(all)
	for _, prefix := range all {
		if len(cover) == 0 || !strings.HasPrefix(prefix, cover[len(cover)-1]) {
			cover = append(cover, prefix)
		}
	}
	return cover
}

// each passes on the keys that are named until the connection fails, and then closes it. A flush names no key, and is
// passed over: it may be of another database, and the loss of ours shows in the shard's epoch.
func (f *feed) each(yield func(key string)) error {
	defer timing.Periodically(context.Background(), pingEvery, func(context.Context) { f.ping() })()
	defer f.close() // first, since a ping may be waiting to be sent
	for {
		_ = f.conn.SetReadDeadline(time.Now().Add(silence)) // fails only if the read will
		reply, err := f.conn.Receive()
		if err != nil && !Refused(err) { // a refused PING is a sign of life too
			return fmt.Errorf("listening for writes: %w", err)
		}
		if err != nil || reply == "PONG" {
			f.answered()
		} else if message, _ := reply.([]any); len(message) == 2 && message[0] == "invalidate" {
			keys, _ := message[1].([]any)
			for _, key := range keys {
				if key, ok := key.(string); ok {
					yield(key)
				}
			}
		}
	}
}

// ping has the server speak, so that a quiet cache can be told from a dead connection. The channel closes at its answer.
func (f *feed) ping() <-chan struct{} {
	answer := make(chan struct{})
	f.mu.Lock()
	f.pings = append(f.pings, answer)
	f.mu.Unlock()
	_, _ = io.WriteString(f.conn, "*1\r\n$4\r\nPING\r\n") // a failure shows as silence
	return answer
}

func (f *feed) answered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.pings) > 0 {
		close(f.pings[0])
		f.pings = f.pings[1:]
	}
}

var errFeedEnded = errors.New("the feed of written keys has ended")

// drain returns once every write that Redis has acknowledged has been passed on. Redis sends a write's message before
// it reads the next commands, so the answer to a PING comes after it.
func (f *feed) drain(ctx context.Context) error {
	select {
	case <-f.ping():
		return nil
	case <-f.ended:
		return errFeedEnded
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(Timeout):
		return fmt.Errorf("the feed of written keys is over %s behind", Timeout)
	}
}
