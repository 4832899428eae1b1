package redisconn

import (
	"cmp"
	"errors"
	"net"
	"syscall"
)

// cork has the kernel hold back small writes, or send those that it holds. See TCP_CORK in tcp(7).
func cork(socket net.Conn, hold bool) error {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	value := 0
	if hold {
		value = 1
	}
	var setErr error
	err = raw.Control(func(fd uintptr) {
		setErr = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CORK, value)
	})
	return cmp.Or(err, setErr)
}
