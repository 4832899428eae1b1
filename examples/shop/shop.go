package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/client"
)

// These have the members that the keyspaces' queries give, since the daemon writes the same entries.
type (
	product struct {
		ID         int64  `json:"id"`
		Name       string `json:"name"`
		CategoryID int    `json:"category_id"`
	}
	price struct {
		ID    int64       `json:"id"`
		Price json.Number `json:"price"`
	}
)

type shop struct {
	db       *sql.DB
	products *client.Cache[product]
	prices   *client.Cache[price]
	stock    *client.Cache[int]
}

func openShop(db *sql.DB, rdb redis.UniversalClient) (s *shop, err error) {
	s = &shop{db: db}

	// Names rarely change, so the most read may be a second old, from this process's memory.
	s.products, err = client.New(rdb, client.Options{
		Keyspace: "product", Key: "product:<id>", IntegerIDs: true, TTL: 12 * time.Hour, LocalSize: 1000,
	}, func(ctx context.Context, id string) (p product, err error) {
		err = s.scan(ctx, "SELECT id, name, category_id FROM product WHERE id = ?", id, &p.ID, &p.Name, &p.CategoryID)
		return p, err
	})
	if err != nil {
		return nil, err
	}

	// Prices and stock are never served past their expiry.
	s.prices, err = client.New(rdb, client.Options{
		Keyspace: "price", Key: "price:<id>", IntegerIDs: true, TTL: 5 * time.Minute, Logical: true, Strict: true,
	}, func(ctx context.Context, id string) (p price, err error) {
		err = s.scan(ctx, "SELECT id, price FROM product WHERE id = ?", id, &p.ID, &p.Price)
		return p, err
	})
	if err != nil {
		return nil, err
	}
	s.stock, err = client.New(rdb, client.Options{
		Keyspace: "stock", Key: "stock:<id>", IntegerIDs: true, TTL: 30 * time.Second, Logical: true, Strict: true,
	}, func(ctx context.Context, id string) (n int, err error) {
		err = s.scan(ctx, "SELECT stock FROM product WHERE id = ?", id, &n)
		return n, err
	})
	return s, err
}

func (s *shop) close() {
	s.products.Close()
	s.prices.Close()
	s.stock.Close()
}

func (s *shop) scan(ctx context.Context, query, id string, columns ...any) error {
	err := s.db.QueryRowContext(ctx, query, id).Scan(columns...)
	if errors.Is(err, sql.ErrNoRows) {
		return client.ErrNotFound
	}
	return err
}

// rename commits first and invalidates second. The other way round, a read in between caches the old name.
func (s *shop) rename(ctx context.Context, id, name string) error {
	if _, err := s.products.Get(ctx, id); err != nil { // also refuses "007", which MySQL would take for 7
		return err
	}
	// A statement that is cancelled may commit all the same, after the invalidation or without one.
	if _, err := s.db.ExecContext(context.WithoutCancel(ctx), "UPDATE product SET name = ? WHERE id = ?", name, id); err != nil {
		return err
	}
	return s.products.Invalidate(ctx, id)
}

// create announces the new row to every keyspace that has it.
func (s *shop) create(ctx context.Context, name string) (id string, err error) {
	result, err := s.db.ExecContext(context.WithoutCancel(ctx), "INSERT INTO product (name, category_id, price, stock, sold) VALUES (?, 1, 0, 0, 0)", name)
	if err != nil {
		return "", err
	}
	n, err := result.LastInsertId()
	if err != nil {
		return "", err
	}
	id = strconv.FormatInt(n, 10)
	return id, errors.Join(s.products.Added(ctx, id), s.prices.Added(ctx, id), s.stock.Added(ctx, id))
}
