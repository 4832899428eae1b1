package keyspace

import (
	"crypto/tls"
	"time"
)

// Loader has an app compute a keyspace's values, over HTTP.
type Loader struct {
	URL     URL
	Headers map[string]string // secrets
	TLS     *tls.Config       // nil for the system's

	// AppWrites says that a request has the app fill the key itself. Otherwise the response is the value.
	AppWrites bool

	MaxConcurrency       int
	MaxRequestsPerSecond float64
	Timeout              time.Duration
}

// Writes returns the setting writes.
func (l *Loader) Writes() string {
	if l.AppWrites {
		return "app"
	}
	return "stoker"
}

// requestLimit is how long one request may take, with its wait for the rate.
func (l *Loader) requestLimit() time.Duration {
	return l.Timeout + time.Duration(float64(l.MaxConcurrency)/l.MaxRequestsPerSecond*float64(time.Second))
}
