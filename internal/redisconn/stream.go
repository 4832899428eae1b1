package redisconn

import (
	"context"
	"crypto/tls"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// StreamChannel is what every Stream subscribes to. Nothing is published there.
	StreamChannel = "__redis__:invalidate"
	// StreamLimit is the most that Redis buffers for a subscriber, unless client-output-buffer-limit was changed.
	StreamLimit = 32 << 20
	// resubscribeAfter is how long a refusal of SUBSCRIBE is remembered, since each one adds to the ACL log.
	resubscribeAfter = time.Minute
)

// Stream is a connection on which Redis will send without being asked: MONITOR's lines, or the names of changed keys.
//
// If this process freezes, Redis keeps what is unread, and evicts keys to make room for it. By default it sets a
// limit to that only for subscribers, so a Stream subscribes to a channel that it has no other use for.
type Stream struct {
	*Conn
	resp3   bool // the server can push messages
	limited bool // it has subscribed
}

// DialStream opens a Stream. One that the server does not let subscribe has no limit. Ending ctx closes it.
func (s *Store) DialStream(ctx context.Context, addr string) (*Stream, error) {
	conn, err := s.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	stream := &Stream{Conn: conn}
	_, err = conn.Do("HELLO", "3") // under RESP2, a subscriber could send no other command
	stream.resp3 = err == nil
	refusedAt, refused := s.unsubscribed.Load(addr)
	if mayAsk := !refused || time.Since(refusedAt.(time.Time)) > resubscribeAfter; stream.resp3 && mayAsk {
		_, err = conn.Do("SUBSCRIBE", StreamChannel)
		stream.limited = err == nil
		if Denied(err) {
			s.unsubscribed.Store(addr, time.Now())
		}
	}
	if err != nil && !Denied(err) {
		_ = conn.Close()
		return nil, err
	}
	return stream, nil
}

// Denied tells a command that the server lacks or forbids from one that it cannot take just now.
func Denied(err error) bool {
	return Refused(err) && !slices.ContainsFunc([]string{"LOADING", "BUSY", "max number of clients"}, func(passing string) bool {
		return redis.HasErrorPrefix(err, passing)
	})
}

// QuitSoon prepares a QUIT, which the returned function sends. On Linux the kernel holds it meanwhile, and sends
// it by itself after some 200 ms: a short Stream then ends even if this process has frozen, whatever the ACL allows.
func (s *Stream) QuitSoon() (now func() error, err error) {
	quit, socket := []string{"QUIT"}, s.Conn.Conn
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	if cork(socket, true) != nil {
		return func() error { return s.Send(quit) }, nil //nolint:nilerr // it is then sent in the plain way
	}
	return func() error {
		if err := s.SetDeadline(time.Now().Add(Timeout)); err != nil {
			return err
		}
		return cork(socket, false)
	}, s.Send(quit)
}
