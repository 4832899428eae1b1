// Package client is the read path for Go services whose Redis cache stands in front of a database. It
// loads a missing key once however many processes want it, serves an expired envelope while one of them
// refreshes it, and keeps ids that do not exist away from the database.
//
// It works alone. Beside a Stoker daemon it also uses the keyspace's Bloom filter, its list of hot keys
// and its TTLs, and reports what it sees. The two talk only through Redis. The guide is docs/client.md.
package client
