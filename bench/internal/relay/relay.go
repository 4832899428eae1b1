// Package relay makes a server on loopback seem further away.
package relay

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"
)

// Start returns an address that leads to a server until ctx ends, and holds each of its replies back for some time.
func Start(ctx context.Context, server string, delay time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(client, server, delay)
		}
	}()
	return listener.Addr().String(), nil
}

type packet struct {
	data []byte
	due  time.Time
}

// serve goes on reading while a packet waits, so that the delay does not limit the throughput.
func serve(client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = client.Write(p.data) // if the client has gone, the copy above ends, and with it the server's connection
	}
}
