package check

import (
	"fmt"
	"math"
	"time"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	// What Redis keeps for a key besides its name and value, and for a TTL.
	keyOverhead = 64
	ttlOverhead = 36
	// roundingUp is what the allocator adds to a value, on average.
	roundingUp = 1.1

	// redisTime is about how long a refresh waits for Redis for each key, with its connection reserved.
	redisTime = 20 * time.Microsecond
)

// entryBytes estimates the memory that one of the table's entries takes.
func (tb *table) entryBytes() float64 {
	var total float64
	for _, row := range tb.rows {
		c, _ := entries.Renewal(tb.ks, tb.ks.Timing, entries.Entry{}, row.Value, time.Now())
		total += keyOverhead + roundingUp*float64(len(tb.ks.Key(row.ID))+len(c.Raw))
		if c.TTL > 0 {
			total += ttlOverhead
		}
	}
	return total / float64(max(len(tb.rows), 1))
}

// memory compares what the prewarms and filters would add with the room at which they stop.
func (r *Report) memory(primaries []primary, tables []*table, censuses map[*keyspace.Keyspace]*census) {
	t := r.on("memory")
	var adding float64
	for _, tb := range tables {
		if s := censuses[tb.ks]; s != nil && tb.prewarmed > 0 && len(tb.rows) > 0 {
			each := tb.entryBytes()
			t.of(tb.ks).ok("a prewarm of %s takes about %s", counted(tb.prewarmed, "key"), display.Bytes(int64(each*float64(tb.prewarmed))))
			adding += each * max(float64(tb.prewarmed)-s.cached, 0)
		}
		if tb.ks.Bloom != nil && tb.ids > 0 { // a rebuild stages a second filter
			adding += float64(tb.filterLayout().Bytes())
		}
	}
	// Keys spread evenly, so the fullest primary decides.
	room := int64(math.MaxInt64)
	for _, p := range primaries {
		room = min(room, p.info.Room())
	}
	if adding == 0 || room == math.MaxInt64 {
		return
	}
	room = max(room, 0) * int64(len(primaries))
	text := fmt.Sprintf("prewarms and filters would add about %s, and there is room for %s before they stop at 90%% of maxmemory", display.Bytes(int64(adding)), display.Bytes(room))
	if int64(adding) > room {
		t.add(Warning, text, "raise maxmemory, or choose fewer keys with prewarm's ids")
	} else {
		t.ok("%s", text)
	}
}

// demand is the least database work that keeps the keys fresh, in a second.
type demand struct {
	keys, queries float64
	connections   float64 // that are busy, on average
}

// dueRate returns how many of a keyspace's keys come due, every envelope and the hot keys, and in how many seconds.
func dueRate(ks *keyspace.Keyspace, tb *table, s *census) (due, period float64) {
	if ks.Logical && tb != nil {
		due = float64(tb.prewarmed)
	}
	if s != nil && s.read > 0 {
		due = max(due, s.cached*float64(s.envelopes)/float64(s.read))
	}
	if ks.Hotkey != nil && tb != nil {
		due = max(due, float64(min(int64(ks.Hotkey.MaxKeys), tb.ids)))
	}
	return due, (ks.Timing.TTL + ks.Timing.Jitter/2 - ks.Timing.Lead()).Seconds()
}

func (d *demand) add(tb *table, s *census) {
	due, period := dueRate(tb.ks, tb, s)
	if due == 0 || tb.batch == 0 || tb.ks.Loader != nil {
		return
	}
	d.keys += due / period
	d.queries += math.Ceil(due/float64(tb.batchSize)) / period
	d.connections += due / period * (tb.batchTime/time.Duration(tb.batch) + redisTime).Seconds()
}

// budget says whether one instance can refresh every key in time.
func (r *Report) budget(src config.Source, tables []*table, censuses map[*keyspace.Keyspace]*census) {
	var d demand
	for _, tb := range tables {
		if tb.ks.Source != src.Name {
			continue
		}
		d.add(tb, censuses[tb.ks])
		if tb.polled {
			d.queries++ // the poll for new ids
		}
	}
	if d.queries == 0 {
		return
	}
	share, setting, needed := d.connections/float64(src.MaxConnections), "mysql.max_connections", d.connections
	if limit := src.MaxQueriesPerSecond; limit > 0 && d.queries/limit > share {
		share, setting, needed = d.queries/limit, "mysql.max_queries_per_second", d.queries
	}
	judgeDemand(r.on("budget"), d.keys, share, setting, needed)
}

// judgeDemand reports the share of a setting that some refreshes a second need.
func judgeDemand(t topic, keys, share float64, setting string, needed float64) {
	text := fmt.Sprintf("refreshing about %s a second takes %.0f%% of %s", counted(int64(math.Ceil(keys)), "key"), math.Ceil(100*share), setting)
	// Half is left for prewarms, filters and batches that are not full.
	cure := fmt.Sprintf("raise %s to %.0f, lengthen ttl, or prewarm fewer keys", setting, math.Ceil(2*needed))
	switch {
	case share > 1:
		t.add(Problem, text, cure)
	case share > 0.5:
		t.add(Warning, text, cure)
	default:
		t.ok("%s", text)
	}
}
