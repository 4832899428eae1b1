package source

import "crypto/tls"

// Options says how to reach MySQL and how much to ask of it.
type Options struct {
	DSN                 string
	TLS                 *tls.Config // overrides the DSN's tls parameter
	MaxConnections      int
	MaxQueriesPerSecond float64 // 0 for no limit
}
