package daemon

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/web"
)

// listen serves HTTP until ctx ends. An address that is taken, as by a second instance on the machine,
// stops no work: it is tried until it falls free.
func (d *Daemon) listen(ctx context.Context, address string, log hclog.Logger) {
	if address == "" {
		return
	}
	loop.Run(ctx, log, 5*time.Second, func(ctx context.Context) (time.Duration, error) {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return 0, err
		}
		defer web.Serve(l, d.site(), log).Close()
		log.Info("listening", "url", "http://"+l.Addr().String())
		<-ctx.Done()
		return 0, nil
	})
}

func (d *Daemon) site() web.Site {
	return web.Site{Metrics: d.metrics.Handler(), Health: d.vitals.Health}
}
