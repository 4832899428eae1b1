// Package page is the daemon's read-only HTTP server: the status page, the metrics and the probes.
package page

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/health"
)

// Site is what is served.
type Site struct {
	Metrics  http.Handler
	Health   func() health.Status
	Unready  func() []string // why the instance is not ready; nothing if it is
	Snapshot func() Snapshot
}

// Serve answers on a listener until it fails or ctx ends.
func Serve(ctx context.Context, l net.Listener, site Site, log hclog.Logger) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", site.page)
	mux.Handle("GET /metrics", site.Metrics)
	mux.Handle("GET /healthz", probe(func() []string { return site.Health().Problems() }))
	mux.Handle("GET /livez", probe(func() []string { return site.Health().Fatal() }))
	mux.Handle("GET /readyz", probe(site.Unready))
	server := &http.Server{
		Handler:     guard(mux, l.Addr().(*net.TCPAddr).IP.IsLoopback()),
		ReadTimeout: 5 * time.Second, WriteTimeout: 15 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(l)
}

// probe answers with the reasons to fail, or with "ok" if there are none. It must wait for no server.
type probe func() []string

func (p probe) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	reasons := p()
	if len(reasons) > 0 {
		http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// guard refuses, on loopback, a request for any name but localhost. Otherwise a web site could point its
// own name at 127.0.0.1, and read the page through the browser of whoever visits it.
func guard(next http.Handler, loopback bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		host := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(host); loopback && err != nil && host != "" && !strings.EqualFold(host, "localhost") {
			http.Error(w, "On loopback, Stoker answers only to localhost or an IP address.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}
