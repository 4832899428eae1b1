package client_test

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const pricePattern = "price:<tenant>:<sku>"

type price struct {
	Cents int `json:"cents"`
}

// priceWorld has two rows that would share the key price:a:b:c. It takes further settings of the keyspace.
func priceWorld(t *testing.T, settings string) *world {
	t.Parallel()
	w := &world{t: t, Rig: testenv.New(t, `
		keyspace "product" {
			key   = "`+pricePattern+`"
			query = "SELECT tenant, sku, cents FROM price"
			ttl   = "10h"
			`+settings+`
		}`)}
	w.DB.Do("CREATE TABLE price (tenant VARCHAR(20), sku VARCHAR(20), cents INT NOT NULL, PRIMARY KEY (tenant, sku))")
	w.DB.Do("INSERT INTO price VALUES ('a', 'b:c', 1), ('a:b', 'c', 2), ('a', 'tea', 3), ('z', 'tea', 4)")
	return w
}

func (w *world) prices(change ...func(*client.Options)) *client.Cache[price] {
	var c *client.Cache[price]
	load := func(ctx context.Context, id string) (p price, err error) {
		w.loads.Add(1)
		parts := c.Parts(id)
		err = w.DB.QueryRowContext(ctx, "SELECT cents FROM price WHERE tenant = ? AND sku = ?", parts[0], parts[1]).Scan(&p.Cents)
		if hook := w.afterLoad.Swap(nil); hook != nil {
			(*hook)()
		}
		if errors.Is(err, sql.ErrNoRows) {
			err = client.ErrNotFound
		}
		return p, err
	}
	ofPrices := func(o *client.Options) { o.Key, o.IntegerIDs = pricePattern, false }
	c = cacheOf(w, load, append([]func(*client.Options){ofPrices}, change...)...)
	return c
}

func (w *world) id(c *client.Cache[price], parts ...string) string {
	w.t.Helper()
	id, err := c.ID(parts...)
	testenv.Must(w.t, err)
	return id
}

func (w *world) wantCents(c *client.Cache[price], tenant, sku string, cents int) {
	w.t.Helper()
	if p, err := c.Get(w.t.Context(), w.id(c, tenant, sku)); err != nil || p.Cents != cents {
		w.t.Fatalf("(%q, %q) costs %d, %v; want %d", tenant, sku, p.Cents, err, cents)
	}
}

func TestPartsWithNoKeyOfTheirOwnAreRefused(t *testing.T) {
	w := priceWorld(t, "")
	c := w.prices()
	w.wantCents(c, "a", "b:c", 1)
	w.wantCents(c, "a", "b:c", 1)
	if raw := w.Entry("price:a:b:c").Raw; raw != `{"cents":1}` {
		t.Errorf("the entry is %q", raw)
	}
	for _, parts := range [][]string{
		{"a:b", "c"}, {"a:", "c"}, {"", "a:b:c"}, {"a:b:c", ""}, {"a", ""}, {"", ""},
		{"a:b:c"}, {"a", "b", "c"}, nil, {"a", "tea:updating"}, {"a", strings.Repeat("x", 1024)},
	} {
		id, err := c.ID(parts...)
		if err == nil || errors.Is(err, client.ErrNotFound) {
			t.Errorf("%.20q: got %q, %v; want an error that leaves open whether the row exists", parts, id, err)
		}
		if _, err := c.Get(t.Context(), id); !errors.Is(err, client.ErrInvalidID) {
			t.Errorf("%.20q: a caller that ignores the error gets %v", parts, err)
		}
	}
	for _, id := range []string{"a", "a:", ":tea"} {
		if _, err := c.Get(t.Context(), id); !errors.Is(err, client.ErrInvalidID) || c.Parts(id) != nil {
			t.Errorf("%q: got %v, and the parts %q", id, err, c.Parts(id))
		}
	}
	w.wantLoads(1)

	integers := w.prices(func(o *client.Options) { o.IntegerIDs = true })
	if parts := integers.Parts(w.id(integers, "7", "-8")); !slices.Equal(parts, []string{"7", "-8"}) {
		t.Errorf("got the parts %q", parts)
	}
	for _, parts := range [][]string{{"07", "8"}, {"7", "8x"}, {"7:8", "9"}, {"7", ""}} {
		if _, err := integers.ID(parts...); !errors.Is(err, client.ErrInvalidID) {
			t.Errorf("%q with IntegerIDs: %v", parts, err)
		}
	}
}

func TestABatchLoaderNamesItsRowsByTheirParts(t *testing.T) {
	w := priceWorld(t, "")
	var c *client.Cache[price]
	opts := client.Options{Keyspace: "product", Key: pricePattern, TTL: time.Hour, MaxWait: time.Minute}
	c, err := client.NewBatch(w.App, opts, func(ctx context.Context, _ []string) (map[string]price, error) {
		w.loads.Add(1)
		var rows []struct {
			Tenant, SKU string
			Cents       int
		}
		err := w.DB.SelectContext(ctx, &rows, "SELECT tenant, sku, cents FROM price ORDER BY cents")
		found := map[string]price{}
		for _, row := range rows {
			if id, err := c.ID(row.Tenant, row.SKU); err == nil {
				found[id] = price{row.Cents}
			}
		}
		return found, err
	})
	testenv.Must(t, err)
	defer c.Close()
	shared, tea := w.id(c, "a", "b:c"), w.id(c, "z", "tea")
	for range 2 {
		got, err := c.GetMany(t.Context(), []string{shared, tea, w.id(c, "z", "none")})
		if err != nil || !maps.Equal(got, map[string]price{shared: {1}, tea: {4}}) {
			t.Fatal(got, err)
		}
	}
	w.wantLoads(1)
}

func TestInvalidateBreaksTheLockOfAKeyWithParts(t *testing.T) {
	for pattern, lock := range map[string]string{
		"": "price:a:b:c:updating", "lock:<id>": "lock:a:b:c", "lock:<tenant>:<sku>:x": "lock:a:b:c:x",
	} {
		t.Run(lock, func(t *testing.T) {
			w := priceWorld(t, "")
			named := func(o *client.Options) { o.Format.Lock = pattern }
			reader, writer := w.prices(named), w.prices(named)
			id := w.id(reader, "a", "b:c")
			held, release := w.holdNextLoad()
			answered := make(chan error, 1)
			go func() {
				_, err := reader.Get(t.Context(), id)
				answered <- err
			}()
			<-held
			if !w.exists(lock) {
				t.Errorf("Redis has only %q", w.App.Keys(t.Context(), "*").Val())
			}
			w.DB.Do("UPDATE price SET cents = 10 WHERE cents = 1")
			testenv.Must(t, writer.Invalidate(t.Context(), id))
			release()
			testenv.Must(t, <-answered)
			w.wantCents(reader, "a", "b:c", 10)
		})
	}
}
