package main

import (
	"context"
	"database/sql"
	"os/exec"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// server is a running database. It has all that the benchmarks do differently on each kind, but for the shop's SQL.
type server interface {
	traits() traits
	// DSN is for the lab itself, and for its load.
	DSN(database string) string

	// These are running totals.
	cpu() (time.Duration, error)
	queries(context.Context) (int, error)
	rowsRead(context.Context) (int, error)

	// dropLogs frees what the followers of earlier runs have left.
	dropLogs(context.Context) error
	// printSets returns a client that prints a SET of each row of a query, in the Redis protocol.
	printSets(query string) (*exec.Cmd, error)
}

type traits struct {
	block     string // of Stoker's configuration
	addr, dsn string // for contenders
	schema    string // of the shop's tables
	client    string // the command that printSets runs

	bareLoop   baseline.Kind
	logLibrary string // which that loop uses

	// What Stoker and the bare loop log once they read the log, and what Debezium does.
	following, debeziumFollowing string
}

// use has the runs that follow use a server, to which db is the lab's connection.
func (l *lab) use(s server, db *sql.DB) { l.server, l.db = s, db }

// createDatabase makes the shop's, from a session in another, and returns a connection to it.
func createDatabase(ctx context.Context, s server, from string) (*sql.DB, error) {
	db, err := shop.Open(s.DSN(from), 1)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if err := shop.Execute(ctx, db, "CREATE DATABASE "+database); err != nil {
		return nil, err
	}
	return shop.Open(s.DSN(database), 1)
}
