package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
)

// read is one caller's look-up of one id.
type read struct {
	id, key string
	permit  permit

	bypass   bool // Redis cannot serve this key, so a load takes no lock and writes nothing
	direct   bool // a bypass because Redis has stopped answering, which does not wait for any flight that asks it
	passed   bool // a filter said that the row may exist
	unlikely bool // a filter that is not complete lacks the key

	entry codec.Entry
	err   error
}

// begin checks an id and tries the local cache, which leaves r.entry missing unless it has the key.
func (c *core) begin(id string) (r read, err error) {
	key, ok := c.key(id)
	switch {
	case c.life.Err() != nil:
		return r, ErrClosed
	case !ok || c.opts.ValidID != nil && !c.opts.ValidID(id):
		return r, ErrInvalidID
	}
	r.id, r.key = id, key
	if c.profile.Load().countKeys {
		c.meter.sample(key)
	}
	if c.local.get(&r, c.clock.Now) {
		c.meter.localHits.Add(1)
	} else if c.unreachable(key) {
		r.bypass, r.direct = true, true
	}
	return r, nil
}

// get returns Redis's reply to a GET of each key.
func (c *core) get(ctx context.Context, keys ...string) []*redis.StringCmd {
	replies, err := c.gets.ask(ctx, keys...)
	if err != nil {
		return slices.Repeat([]*redis.StringCmd{redis.NewStringResult("", err)}, len(keys))
	}
	return replies
}

func (c *core) sendGets(ctx context.Context, keys []string) []*redis.StringCmd {
	if len(keys) == 1 {
		return []*redis.StringCmd{c.rdb.Get(ctx, keys[0])}
	}
	pipe, replies := c.rdb.Pipeline(), make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.Get(ctx, key)
	}
	_, _ = pipe.Exec(ctx) // each reply is examined
	return replies
}

// take reads the reply to a GET into r, and reports whether its entry may be served.
func (c *core) take(ctx context.Context, r *read, reply *redis.StringCmd) bool {
	r.entry, r.bypass = c.parse(ctx, r.key, reply)
	if r.bypass || r.entry.Form == codec.Missing {
		return false
	}
	if c.expired(&r.entry) {
		if c.opts.Strict {
			return false
		}
		r.permit = permit{}
		c.refresh(ctx, r.id, r.key)
	}
	return true
}

// served notes a hit.
func (c *core) served(r *read) {
	c.meter.hits.Add(1)
	c.local.put(r)
}

// parse takes the reply to a GET apart, unless Redis failed or the key holds something foreign.
func (c *core) parse(ctx context.Context, key string, reply *redis.StringCmd) (e codec.Entry, bypass bool) {
	raw, err := reply.Result()
	switch {
	case err == nil:
		e = c.ks.Format.Parse(raw)
		if e.Empty { // which would decode as a zero value
			e = codec.Entry{Form: codec.Unreadable, Raw: raw, Cause: "it is an envelope without its value"}
		}
		if e.Form == codec.Unreadable {
			c.unreadable(key, errors.New(e.Cause))
		}
		return e, e.Form == codec.Unreadable
	case errors.Is(err, redis.Nil):
		return e, false
	case ctx.Err() == nil:
		c.warn(fmt.Errorf("reading %q: %w", key, err))
	}
	return e, true
}

func (c *core) expired(e *codec.Entry) bool {
	return e.Form == codec.Envelope && !e.Expiry.After(c.clock.Now())
}
