// Shop is a small HTTP service on package client. It serves the tables of examples/demo/seed.sql through
// the keyspaces of config.hcl, and finds its servers as that file does, in STOKER_MYSQL_DSN and
// STOKER_REDIS_ADDR.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(listen string) error {
	dsn := os.Getenv("STOKER_MYSQL_DSN")
	if dsn == "" {
		return errors.New("set STOKER_MYSQL_DSN, as in user:password@tcp(127.0.0.1:3306)/shop")
	}
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	rdb := redis.NewClient(&redis.Options{Addr: cmp.Or(os.Getenv("STOKER_REDIS_ADDR"), "127.0.0.1:6379")})
	defer rdb.Close()

	s, err := openShop(db, rdb)
	if err != nil {
		return err
	}
	defer s.close()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: listen, Handler: s.routes(), ReadTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return server.Shutdown(ctx)
}
