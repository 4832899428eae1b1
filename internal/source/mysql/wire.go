package mysql

import (
	"context"
	"net"
	"syscall"
)

// wire is a network connection that remembers the last bytes read. A result ends in a packet with the number of its
// warnings, which the driver drops. Asking the server for that number is a SELECT of its own, so asking after every
// load would double the queries that the server counts, and the round trips. Seeing a zero here saves that.
//
// It is only a shortcut. When the last bytes are anything else, as under TLS, findCut asks the server.
// TestWarningsAreAskedForOnlyWhenThereAreSome fails if the shortcut stops working.
type wire struct {
	socket
	tail [11]byte
}

// socket includes syscall.Conn, by which the driver finds out that an idle connection has died.
type socket interface {
	net.Conn
	syscall.Conn
}

type wireKey struct{}

// dial connects the wire that the context holds.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	w := ctx.Value(wireKey{}).(*wire)
	w.socket = conn.(socket)
	return w, nil
}

// Read implements net.Conn.
func (w *wire) Read(p []byte) (int, error) {
	n, err := w.socket.Read(p)
	fresh := min(n, len(w.tail))
	kept := copy(w.tail[:], w.tail[fresh:])
	copy(w.tail[kept:], p[n-fresh:n])
	return n, err
}

// endedWithoutWarnings reports whether the result just read is known to have no warning. With TLS it never is.
// The packet is a length of 7, a sequence number, 0xfe, two zeros, two bytes of status, and the count.
func (w *wire) endedWithoutWarnings() bool {
	t := w.tail
	return t == [...]byte{7, 0, 0, t[3], 0xfe, 0, 0, t[7], t[8], 0, 0}
}
