package keyspace

import (
	"time"
)

// Schedule gives the first time after t at which a job is due. A nil Schedule is never due.
type Schedule interface {
	Next(t time.Time) time.Time
}

// Prewarm fills the cache at start and on a schedule.
type Prewarm struct {
	Cron Schedule
	IDs  string // a SELECT of the ids to fill; "" for every row
}

// MaxFilterParts is the most parts that a filter may have.
const MaxFilterParts = 1024

// Bloom keeps a filter of the keys that exist.
type Bloom struct {
	Cron              Schedule
	FalsePositiveRate float64
	Parts             int       // the number of bitmaps that share the keys
	Announced         bool      // the apps announce every row, so the filter is complete
	Redisson          *Redisson // nil for Stoker's own layout
}

// Redisson names an app's RBloomFilter and says how its elements are encoded.
type Redisson struct {
	Name    string
	Codec   string // "kryo5", "marshalling" or "string"
	Element string // "long" or "string" for the id, "key" for the whole cache key

	// ExpectedInsertions sizes a filter that has to be created and was never seen; 0 if unknown.
	ExpectedInsertions int64
}

// Hotkey finds the most read keys and keeps them from ever expiring.
type Hotkey struct {
	MinQPS   float64
	MaxKeys  int
	CoolDown time.Duration
	Wrap     bool // promote to an envelope, rather than in place
	Monitor  bool // count reads with MONITOR as well as from clients' reports
}

// Audit compares a sample of entries with their source on a schedule.
type Audit struct {
	Cron   Schedule
	Sample int
	Repair bool
}
