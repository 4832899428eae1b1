package follow

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// A keyspace's history is a Redis stream of the keys that changes have named, for `stoker inspect`. An entry's id gives
// the time, and each field is a table with the digests of its keys. It is written once a second, and holds about 1 MB at most.
const (
	historyEntries = 1000
	keysPerEntry   = 100
	// keysPerSave bounds what a bulk update costs. Its other keys are left out.
	keysPerSave = 1000
	historyLife = 7 * 24 * time.Hour
	// gapField marks a time at which keys were left out. No table has this name.
	gapField = ""
)

func historyKey(l keyspace.Label) string { return l.Key("changes") }

type digest [8]byte

func digestOf(key string) digest {
	h := fnv.New64a()
	_, _ = h.Write([]byte(key))
	return digest(h.Sum(nil))
}

// history is what has yet to be added to the stream. It is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	tables map[digest]string // whose change last named each key
	gap    bool
}

func (h *history) note(table string, checks []outcome.Check) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tables == nil {
		h.tables = map[digest]string{}
	}
	for _, c := range checks {
		if len(h.tables) == keysPerSave {
			h.gap = true
			return
		}
		h.tables[digestOf(c.Key)] = table
	}
}

// noteGap says that keys have changed which the history will lack.
func (h *history) noteGap() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gap = true
}

// save reports no failure, since nothing depends on the history. What a full Redis refuses becomes a gap.
func (h *history) save(ctx context.Context, rdb redis.Cmdable, l keyspace.Label) {
	h.mu.Lock()
	tables, gap := h.tables, h.gap
	h.tables, h.gap = nil, false
	h.mu.Unlock()
	if len(tables) == 0 && !gap {
		return
	}
	pipe := rdb.Pipeline()
	add := func(fields map[string]string) {
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: historyKey(l), MaxLen: historyEntries, Values: fields})
	}
	if gap { // first, since it casts no doubt on the keys that are saved with it
		add(map[string]string{gapField: ""})
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(tables)), keysPerEntry) {
		fields := map[string]string{}
		for _, d := range some {
			fields[tables[d]] += string(d[:])
		}
		add(fields)
	}
	pipe.PExpire(ctx, historyKey(l), historyLife)
	if _, err := pipe.Exec(ctx); err != nil {
		h.noteGap()
	}
}

// LastChange is what a keyspace's history says of one key. Its times are when the follower saved them, which is
// within a second of reading the change.
type LastChange struct {
	// At and Table are those of the last change that named the key. They are zero if the history has none.
	At    time.Time `json:"at,omitzero"`
	Table string    `json:"table,omitempty"`
	// Gap is the last time, if any since At, when keys changed that were not recorded.
	Gap time.Time `json:"gap,omitzero"`
	// RecordedSince is how far back the history reaches. It is zero if that is empty.
	RecordedSince time.Time `json:"recorded_since,omitzero"`
}

// LoadLastChange searches a keyspace's history for a key.
func LoadLastChange(ctx context.Context, rdb redis.Cmdable, l keyspace.Label, key string) (c LastChange, err error) {
	entries, err := rdb.XRange(ctx, historyKey(l), "-", "+").Result()
	if err != nil {
		return c, fmt.Errorf("reading the record of changes: %w", err)
	}
	wanted := digestOf(key)
	for i, entry := range entries {
		millis, _, _ := strings.Cut(entry.ID, "-")
		n, _ := strconv.ParseInt(millis, 10, 64)
		at := time.UnixMilli(n)
		if i == 0 {
			c.RecordedSince = at
		}
		for table, value := range entry.Values {
			if digests, _ := value.(string); table == gapField {
				c.Gap = at
			} else if wanted.isAmong(digests) {
				c.At, c.Table, c.Gap = at, table, time.Time{}
			}
		}
	}
	return c, nil
}

func (d digest) isAmong(digests string) bool {
	for ; len(digests) >= len(d); digests = digests[len(d):] {
		if digests[:len(d)] == string(d[:]) {
			return true
		}
	}
	return false
}
