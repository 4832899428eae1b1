package entries

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// A keyspace's unfinished fills are a hash. Each field is one batch: its name begins with the time, and its value has
// each key and the digest of what is written there.

// fillsLife lets the hash of a keyspace that is gone expire.
const fillsLife = 7 * 24 * time.Hour

// FillsKey names that hash.
func FillsKey(l keyspace.Label) string { return l.Key("fills") }

// Fill is a batch of absent keys that some process has begun to fill, and has not confirmed.
type Fill struct {
	Name  string
	Began time.Time
}

// BeginFill implements Writer.
func (c *Cache) BeginFill(ctx context.Context, l keyspace.Label, checks []outcome.Check) (Fill, error) {
	f := Fill{Began: c.now()}
	f.Name = fmt.Sprint(f.Began.UnixMilli(), ":", rand.Text())
	packed := make([]byte, 0, len(checks)*(len(checks[0].Key)+12))
	for _, check := range checks {
		packed = binary.BigEndian.AppendUint64(packed, check.Known)
		packed = append(binary.BigEndian.AppendUint16(packed, uint16(len(check.Key))), check.Key...)
	}
	pipe := c.rdb.Pipeline()
	pipe.HSet(ctx, FillsKey(l), f.Name, packed)
	pipe.PExpire(ctx, FillsKey(l), fillsLife)
	_, err := pipe.Exec(ctx)
	return f, err
}

// EndFill implements Writer.
func (c *Cache) EndFill(ctx context.Context, l keyspace.Label, f Fill) error {
	return c.rdb.HDel(ctx, FillsKey(l), f.Name).Err()
}

// Fills hands yield each of a keyspace's unfinished fills with its keys, until that fails.
func (c *Cache) Fills(ctx context.Context, l keyspace.Label, yield func(Fill, []outcome.Check) error) error {
	const head = 8 + 2 // a digest, and the length of a key
	all, err := c.rdb.HGetAll(ctx, FillsKey(l)).Result()
	if err != nil {
		return fmt.Errorf("reading the unfinished fills: %w", err)
	}
	for name, packed := range all {
		var checks []outcome.Check
		for rest := []byte(packed); len(rest) >= head; {
			end := min(head+int(binary.BigEndian.Uint16(rest[8:])), len(rest))
			checks, rest = append(checks, outcome.Check{Key: string(rest[head:end]), Known: binary.BigEndian.Uint64(rest)}), rest[end:]
		}
		millis, _, _ := strings.Cut(name, ":")
		began, _ := strconv.ParseInt(millis, 10, 64)
		if err := yield(Fill{name, time.UnixMilli(began)}, checks); err != nil {
			return err
		}
	}
	return nil
}
