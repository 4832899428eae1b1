package baseline

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	zerocache "github.com/zeromicro/go-zero/core/stores/cache"
	"github.com/zeromicro/go-zero/core/syncx"

	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

// readPath puts the job's kind of cache in front of MySQL.
func (r *run) readPath(load getter) (getter, error) {
	switch r.Kind {
	case Unprotected:
		return r.cacheAside(load), nil
	case FilterOnly:
		return r.cacheAside(r.filtered(load)), nil
	case MutexOnly:
		return r.client(client.Options{}, load)
	case LogicalOnly:
		return r.client(client.Options{Logical: true}, load)
	case WholeDefence:
		return r.client(client.Options{Logical: true, LocalSize: 1000}, load)
	case GoZeroCache:
		return r.goZeroCache(load)
	default:
		return nil, fmt.Errorf("there is no baseline %q", r.Kind)
	}
}

func (r *run) cacheAside(load getter) getter {
	return func(ctx context.Context, id int) (p shop.Product, err error) {
		entry, err := r.rdb.Get(ctx, shop.Key(id)).Bytes()
		if err == nil {
			err = json.Unmarshal(entry, &p)
		}
		if !errors.Is(err, redis.Nil) {
			return p, err
		}
		p, err = load(ctx, id)
		if err != nil {
			return p, err
		}
		entry, err = json.Marshal(p)
		if err != nil {
			return p, err
		}
		return p, r.rdb.Set(ctx, shop.Key(id), entry, shop.Life(r.TTL)).Err()
	}
}

func (r *run) filtered(load getter) getter {
	reader := filter.NewReader(r.rdb, shop.Keyspace)
	return func(ctx context.Context, id int) (shop.Product, error) {
		switch answers, err := reader.Test(ctx, shop.Key(id)); {
		case err != nil:
			return shop.Product{}, err
		case answers[0].Lacks():
			return shop.Product{}, sql.ErrNoRows
		default:
			return load(ctx, id)
		}
	}
}

// client is Stoker's, without the limits under which it would save queries by refusing requests.
func (r *run) client(opts client.Options, load getter) (getter, error) {
	opts.Keyspace, opts.Key, opts.IntegerIDs, opts.TTL = shop.Keyspace, shop.Prefix+"<id>", true, r.TTL
	opts.MaxLoads, opts.LoadsPerSecond, opts.MaxWait = connections, 1_000_000, time.Minute
	cache, err := client.New(r.rdb, opts, func(ctx context.Context, text string) (shop.Product, error) {
		id, _ := strconv.Atoi(text) // IntegerIDs has checked it
		p, err := load(ctx, id)
		if errors.Is(err, sql.ErrNoRows) {
			err = client.ErrNotFound
		}
		return p, err
	})
	return func(ctx context.Context, id int) (shop.Product, error) {
		p, err := cache.Get(ctx, strconv.Itoa(id))
		if errors.Is(err, client.ErrNotFound) {
			err = sql.ErrNoRows
		}
		return p, err
	}, err
}

func (r *run) goZeroCache(load getter) (getter, error) {
	store, err := r.goZeroRedis()
	if err != nil {
		return nil, err
	}
	cache := zerocache.NewNode(store, syncx.NewSingleFlight(), zerocache.NewStat(shop.Keyspace), sql.ErrNoRows, zerocache.WithExpiry(r.TTL))
	return func(ctx context.Context, id int) (p shop.Product, err error) {
		err = cache.TakeCtx(ctx, &p, shop.Key(id), func(any) (err error) {
			p, err = load(ctx, id)
			return err
		})
		return p, err
	}, nil
}
