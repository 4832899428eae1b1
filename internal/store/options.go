package store

import "crypto/tls"

// Options says how to reach Redis.
type Options struct {
	Addresses []string // seeds, or the sentinels when SentinelMaster is set
	Username  string
	Password  string
	Database  int
	TLS       *tls.Config

	SentinelMaster   string
	SentinelUsername string
	SentinelPassword string
}
