package load

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

// Saturate keeps a Redis busy with GETs of keys that exist and whose values have no newline. It sends
// bytes that were prepared beforehand, because a client library needs more CPU for a GET than Redis does.
func Saturate(ctx context.Context, addr string, span time.Duration, key func() string) error {
	const connections, depth, prepared = 4, 100, 1000
	pipelines := make([][]byte, prepared)
	for i := range pipelines {
		for range depth {
			k := key()
			pipelines[i] = fmt.Appendf(pipelines[i], "*2\r\n$3\r\nGET\r\n$%d\r\n%s\r\n", len(k), k)
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(span)
	for first := range connections {
		g.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			if err := conn.SetDeadline(end.Add(time.Minute)); err != nil {
				return err
			}
			buf := make([]byte, 64<<10)
			for i := first; time.Now().Before(end) && ctx.Err() == nil; i += connections {
				if _, err := conn.Write(pipelines[i%prepared]); err != nil {
					return err
				}
				for lines := 0; lines < 2*depth; { // a length, then a value
					n, err := conn.Read(buf)
					if err != nil {
						return err
					}
					lines += bytes.Count(buf[:n], []byte{'\n'})
				}
			}
			return ctx.Err()
		})
	}
	return g.Wait()
}
