// Package shop is the data that every benchmark works on. A row is a function of its id, written both in
// SQL and in Go, so that any cached value can be checked without asking the database.
package shop

import (
	"context"
	"crypto/md5"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Keyspace is the keyspace's name, and Prefix starts each of its keys.
const (
	Keyspace = "product"
	Prefix   = Keyspace + ":"
)

// Product is one row.
type Product struct {
	ID          int         `json:"id"`
	Name        string      `json:"name"`
	Price       json.Number `json:"price"`
	Stock       int         `json:"stock"`
	Description string      `json:"description"`
}

// Envelope is an entry with a logical expiry.
type Envelope struct {
	ExpireTime int64   `json:"expire_time"`
	Value      Product `json:"value"`
}

// Key returns an id's cache key.
func Key(id int) string { return Prefix + strconv.Itoa(id) }

// Life draws the life of a new entry, with Stoker's default jitter.
func Life(ttl time.Duration) time.Duration { return ttl + rand.N(ttl/10) }

// IDs returns a query of the ids 1 to n, which needs no storage.
func IDs(n int) string { return fmt.Sprintf("SELECT seq AS id FROM seq_1_to_%d", n) }

// Computed returns a query of the rows 1 to n, which needs no storage.
func Computed(n int) string {
	return fmt.Sprintf("SELECT seq AS id, CONCAT('Product ', seq) AS name, CAST(seq %% 1000 + 0.99 AS DECIMAL(8,2)) AS price,"+
		" seq %% 500 AS stock, REPEAT(MD5(seq), 5) AS description FROM seq_1_to_%d", n)
}

// Stored returns a query of the rows 1 to n in a table, which it creates if need be.
func Stored(ctx context.Context, db *sql.DB, n int) (string, error) {
	return store(ctx, db, "product_"+strconv.Itoa(n), n)
}

func store(ctx context.Context, db *sql.DB, table string, n int) (string, error) {
	return selectFrom(table), Execute(ctx, db, dialectOf(db).store(table, n)...)
}

func selectFrom(table string) string {
	return "SELECT id, name, price, stock, description FROM " + table
}

// Row returns what the database holds for an id.
func Row(id int) Product {
	text := strconv.Itoa(id)
	sum := md5.Sum([]byte(text))
	return Product{
		ID: id, Name: "Product " + text, Price: json.Number(strconv.Itoa(id%1000) + ".99"), Stock: id % 500,
		Description: strings.Repeat(hex.EncodeToString(sum[:]), 5),
	}
}

// Outdated returns an earlier state of an id's row.
func Outdated(id int) Product {
	p := Row(id)
	p.Stock++
	return p
}

// Scan reads one row of a query of products.
func Scan(row interface{ Scan(...any) error }) (p Product, err error) {
	err = row.Scan(&p.ID, &p.Name, &p.Price, &p.Stock, &p.Description)
	return p, err
}

// Load reads one row by its id. The error for a missing one is sql.ErrNoRows.
func Load(ctx context.Context, db *sql.DB, query string, id int) (Product, error) {
	return Scan(db.QueryRowContext(ctx, query+dialectOf(db).byID, id))
}

// Queries returns how many SELECTs MariaDB has run, for anyone.
func Queries(ctx context.Context, db *sql.DB) (n int, err error) {
	err = db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Com_select'").Scan(new(string), &n)
	return n, err
}

// OpenRedis returns a client with Stoker's protocol and pool size.
func OpenRedis(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: addr, Protocol: 2, PoolSize: 32, DisableIdentity: true, ContextTimeoutEnabled: true, ReadTimeout: time.Minute,
	})
}
