package redisconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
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

// ErrUnsafeFeed says that a Feed was not opened, because it could fill Redis if this process froze.
var ErrUnsafeFeed = errors.New("a frozen daemon's unread messages could fill Redis")

// Feed is a connection on which Redis names the keys that are written, deleted or expire, in any database.
type Feed struct{ conn *Conn }

// Track opens a Feed of the keys under some keyspaces' prefixes. Ending ctx closes it.
func (s *Store) Track(ctx context.Context, sh Shard, keyspaces keyspace.Set) (Feed, error) {
	stream, err := s.DialStream(ctx, sh.Addr)
	if err != nil {
		return Feed{}, err
	}
	return track(stream, keyspaces)
}

// TrackIfSafe is Track for a caller that can poll instead. It gives ErrUnsafeFeed unless what Redis would
// buffer has a limit, of at most half its maxmemory.
func (s *Store) TrackIfSafe(ctx context.Context, sh Shard, keyspaces keyspace.Set) (Feed, error) {
	memory, err := ReadInfo(ctx, s.Node(sh.Addr), "memory")
	if err != nil {
		return Feed{}, err
	}
	if !memory.CanBuffer(StreamLimit) {
		return Feed{}, fmt.Errorf("%w: its maxmemory is below %d MiB", ErrUnsafeFeed, 2*StreamLimit>>20)
	}
	stream, err := s.DialStream(ctx, sh.Addr)
	if err != nil {
		return Feed{}, err
	}
	if stream.resp3 && !stream.limited {
		_ = stream.Close()
		return Feed{}, fmt.Errorf("%w: grant the user +subscribe and &%s", ErrUnsafeFeed, StreamChannel)
	}
	return track(stream, keyspaces)
}

// track makes a Feed of a stream, or closes it.
func track(stream *Stream, keyspaces keyspace.Set) (Feed, error) {
	if !stream.resp3 {
		_ = stream.Close()
		return Feed{}, fmt.Errorf("%w: the server refuses HELLO 3", ErrNoTracking)
	}
	command := []string{"CLIENT", "TRACKING", "ON", "BCAST"}
	for _, prefix := range prefixes(keyspaces) {
		command = append(command, "PREFIX", prefix)
	}
	_, err := stream.Do(command...)
	if err == nil {
		return Feed{stream.Conn}, stream.SetDeadline(time.Time{})
	}
	_ = stream.Close()
	if Denied(err) {
		err = fmt.Errorf("%w: %w", ErrNoTracking, err)
	}
	return Feed{}, err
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

// Each passes on the keys that are named until the connection fails, and then closes it. yield must not wait:
// what is left unread stays in Redis's memory, and counts toward its maxmemory. A flush names no key, and is
// passed over: it may be of another database, and the loss of ours shows in the shard's epoch.
func (f Feed) Each(yield func(key string)) error {
	defer timing.Periodically(context.Background(), pingEvery, f.ping)()
	defer f.conn.Close() // first, since a ping may be waiting to be sent
	for {
		_ = f.conn.SetReadDeadline(time.Now().Add(silence)) // fails only if the read will
		reply, err := f.conn.Receive()
		if err != nil && !Refused(err) { // a refused PING is a sign of life too
			return fmt.Errorf("listening for writes: %w", err)
		}
		if message, _ := reply.([]any); len(message) == 2 && message[0] == "invalidate" {
			keys, _ := message[1].([]any)
			for _, key := range keys {
				if key, ok := key.(string); ok {
					yield(key)
				}
			}
		}
	}
}

// ping has the server speak, so that a quiet cache can be told from a dead connection.
func (f Feed) ping(context.Context) {
	_, _ = io.WriteString(f.conn, "*1\r\n$4\r\nPING\r\n") // a failure shows as silence
}
