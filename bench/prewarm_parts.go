package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// A keyForm is one way to key the shop's rows. The values are the same in each.
type keyForm struct {
	pattern string
	key     func(p shop.Product) string
}

var (
	oneID = keyForm{shop.Prefix + "<id>", func(p shop.Product) string { return shop.Key(p.ID) }}
	// The stock has 500 values, and stands for a tenant.
	twoParts = keyForm{shop.Prefix + "<stock>:<id>", func(p shop.Product) string { return fmt.Sprintf("%s%d:%d", shop.Prefix, p.Stock, p.ID) }}
)

// prewarmParts compares a key of two parts with one id, and with itself at a tenth of the size.
func prewarmParts(ctx context.Context, l *lab) (plan, error) {
	small := l.size(100_000)
	n := 10 * small
	byID, err := shop.Stored(ctx, l.db, n)
	if err != nil {
		return plan{}, err
	}
	byParts, err := l.storeByParts(ctx, n)
	if err != nil {
		return plan{}, err
	}
	fewer, err := l.storeByParts(ctx, small)
	if err != nil {
		return plan{}, err
	}
	parts := l.prewarmer("Stoker, two parts", twoParts, byParts, n)
	one := l.prewarmer("Stoker, one id", oneID, byID, n)
	tenth := l.prewarmer("Stoker, two parts, "+count(small)+" rows", twoParts, fewer, small)
	parts.note = settings{unlimited: true}.note() + "; all have the same values, from a table whose primary key is the key's columns"
	return plan{
		work:       "Prewarm " + count(n) + " rows under a key of two parts",
		columns:    []string{keysPerSecond, prewarmPerKey, redisPerKey, mysqlPerKey},
		charted:    keysPerSecond,
		contenders: []contender{parts, one, tenth},
		targets: []target{
			{"Keys a second, over those with one id", ratioOf(parts.name, one.name, keysPerSecond), report.AtLeast, 0.8},
			{"Time a key, over the smaller table's", ratioOf(parts.name, tenth.name, prewarmPerKey), report.AtMost, linear},
		},
	}, nil
}

// storeByParts is shop.Stored for a table whose primary key has two columns.
func (l *lab) storeByParts(ctx context.Context, n int) (query string, err error) {
	table := "product_parts_" + strconv.Itoa(n)
	_, err = l.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+table+
		" (id BIGINT, name VARCHAR(40), price DECIMAL(8,2), stock INT, description VARCHAR(200), PRIMARY KEY (stock, id)) "+
		shop.Computed(n)+" ORDER BY stock, id")
	return "SELECT id, name, price, stock, description FROM " + table, err
}

func (l *lab) prewarmer(name string, form keyForm, query string, n int) contender {
	return contender{name: name, run: func(ctx context.Context) (figures, error) {
		u, err := l.runStoker(ctx, settings{key: form.pattern, query: query, ttl: longTTL, blocks: []string{"prewarm {}"}, unlimited: true}, "prewarm")
		if err != nil {
			return nil, err
		}
		f := u.perKey(n)
		f[prewarmPerKey] = micros(u.took) / float64(n)
		return f, l.allCached(ctx, form, n)
	}}
}

// allCached returns an error unless the key of each of the rows 1 to n holds that row.
func (l *lab) allCached(ctx context.Context, form keyForm, n int) error {
	const batch = 1000
	for first := 1; first <= n; first += batch {
		var rows []shop.Product
		var keys []string
		for id := first; id < first+batch && id <= n; id++ {
			row := shop.Row(id)
			rows, keys = append(rows, row), append(keys, form.key(row))
		}
		values, err := l.rdb.MGet(ctx, keys...).Result()
		if err != nil {
			return err
		}
		for i, value := range values {
			entry, _ := value.(string)
			expiry, err := shop.Expiry(entry)
			if err != nil || entry != shop.Wrap(rows[i], expiry) {
				return fmt.Errorf("%s is not its row: %q", keys[i], entry)
			}
		}
	}
	return nil
}
