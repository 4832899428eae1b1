//go:build !linux

package redisconn

import (
	"errors"
	"net"
)

func cork(net.Conn, bool) error { return errors.ErrUnsupported }
