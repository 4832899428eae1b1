package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// connect stands for the app's own go-redis client, here to a private server.
func connect() (rdb *redis.Client, disconnect func()) {
	server, err := servers.StartRedis()
	if err != nil {
		log.Fatal(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr})
	return rdb, func() {
		rdb.Close()
		server.Stop()
	}
}

func Example() {
	ctx := context.Background()
	rdb, disconnect := connect()
	defer disconnect()

	type Product struct {
		Name string `json:"name"`
	}
	table := map[string]Product{"1": {Name: "Teapot"}}

	opts := client.Options{Keyspace: "product", Key: "product:<id>", IntegerIDs: true, TTL: 30 * time.Minute}
	products, err := client.New(rdb, opts, func(_ context.Context, id string) (Product, error) {
		fmt.Println("loading", id)
		p, ok := table[id]
		if !ok {
			return p, client.ErrNotFound
		}
		return p, nil
	})
	if err != nil {
		panic(err)
	}
	defer products.Close()

	for _, id := range []string{"1", "1", "2", "2", "tea"} {
		p, err := products.Get(ctx, id)
		fmt.Println(id, p, errors.Is(err, client.ErrNotFound))
	}
	// Output:
	// loading 1
	// 1 {Teapot} false
	// 1 {Teapot} false
	// loading 2
	// 2 {} true
	// 2 {} true
	// tea {} true
}

func ExampleCache_Invalidate() {
	ctx := context.Background()
	rdb, disconnect := connect()
	defer disconnect()

	left := 3
	opts := client.Options{Keyspace: "stock", Key: "stock:<id>", TTL: 30 * time.Second, Logical: true, Strict: true}
	stock, err := client.New(rdb, opts, func(context.Context, string) (int, error) { return left, nil })
	if err != nil {
		panic(err)
	}
	defer stock.Close()
	fmt.Println(stock.Get(ctx, "1"))

	left-- // commit first
	if err := stock.Invalidate(ctx, "1"); err != nil {
		panic(err)
	}
	fmt.Println(stock.Get(ctx, "1"))
	// Output:
	// 3 <nil>
	// 2 <nil>
}

func ExampleCache_ID() {
	ctx := context.Background()
	rdb, disconnect := connect()
	defer disconnect()

	type row struct{ tenant, sku string }
	table := map[row]int{{"acme", "tea:green"}: 450, {"acme:tea", "green"}: 990}

	var prices *client.Cache[int] // declared first, since its loader uses it
	opts := client.Options{Keyspace: "price", Key: "price:<tenant>:<sku>", TTL: time.Hour}
	prices, err := client.New(rdb, opts, func(_ context.Context, id string) (int, error) {
		parts := prices.Parts(id)
		cents, ok := table[row{tenant: parts[0], sku: parts[1]}]
		if !ok {
			return 0, client.ErrNotFound
		}
		return cents, nil
	})
	if err != nil {
		panic(err)
	}
	defer prices.Close()

	// Both rows would have the key price:acme:tea:green. It belongs to the first.
	for _, r := range []row{{"acme", "tea:green"}, {"acme:tea", "green"}} {
		id, err := prices.ID(r.tenant, r.sku)
		if err != nil {
			fmt.Println(table[r], "from the table")
			continue
		}
		fmt.Println(prices.Get(ctx, id))
	}
	// Output:
	// 450 <nil>
	// 990 from the table
}

func ExampleNewBatch() {
	ctx := context.Background()
	rdb, disconnect := connect()
	defer disconnect()

	table := map[string]string{"1": "Teapot", "2": "Kettle"}
	opts := client.Options{Keyspace: "name", Key: "name:<id>", TTL: time.Hour, Format: client.Format{Text: true}}
	names, err := client.NewBatch(rdb, opts, func(_ context.Context, ids []string) (map[string]string, error) {
		fmt.Println("loading", ids)
		rows := map[string]string{}
		for _, id := range ids {
			if name, ok := table[id]; ok {
				rows[id] = name
			}
		}
		return rows, nil
	})
	if err != nil {
		panic(err)
	}
	defer names.Close()
	fmt.Println(names.GetMany(ctx, []string{"1", "2", "3"}))

	table["3"] = "Cup" // commit first
	if err := names.Added(ctx, "3"); err != nil {
		panic(err)
	}
	fmt.Println(names.GetMany(ctx, []string{"1", "2", "3"}))
	// Output:
	// loading [1 2 3]
	// map[1:Teapot 2:Kettle] <nil>
	// loading [3]
	// map[1:Teapot 2:Kettle 3:Cup] <nil>
}
