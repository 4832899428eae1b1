package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	// The last hour is kept in periods, so it is up to one of those longer.
	periodLength = 5 * time.Minute
	// recordLife lets the record of a keyspace or a shard that is gone expire.
	recordLife = 7 * 24 * time.Hour
)

// Tally is what the continuous audit has found in some time.
type Tally struct {
	Checked int `json:"checked"`
	Wrong   int `json:"wrong"` // at two comparisons
	// Unexplained is those of the wrong that the follower should have put right, and Left those that could not be
	// repaired. Both are 0 where the keyspace is not followed.
	Unexplained int    `json:"unexplained"`
	Left        int    `json:"left"`
	Example     string `json:"example,omitempty"` // the key of an entry that was wrong
}

func (t *Tally) add(other Tally) {
	if other.Unexplained+other.Left > 0 || t.Unexplained+t.Left == 0 { // an example of a problem outranks any other
		t.Example = cmp.Or(other.Example, t.Example)
	}
	t.Checked, t.Wrong, t.Unexplained, t.Left = t.Checked+other.Checked, t.Wrong+other.Wrong, t.Unexplained+other.Unexplained, t.Left+other.Left
}

// span is a Tally and its time, on Redis's clock.
type span struct {
	Tally
	Began time.Time `json:"began,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
}

// record is what a shard keeps of the continuous audit of one keyspace. Only the shard's sweeper writes it.
type record struct {
	Settings string `json:"settings"`            // a digest of what decides the values; the passes hold only for those
	RowsOnly bool   `json:"rows_only,omitempty"` // as in Proof
	Periods  []span `json:"periods"`
	Last     span   `json:"last"`    // the last whole pass
	Current  span   `json:"current"` // the pass under way
	// Apart is the time between the beginnings of the last two passes, which in a small cache is longer than either.
	Apart time.Duration `json:"apart"`
	From  uint64        `json:"from"` // where its next stripe begins
}

// RecordName is the part of the name of a keyspace's record that follows its shard's.
func RecordName(l keyspace.Label) string { return "audit:" + string(l) }

func (r *record) note(found Tally, now time.Time) {
	r.Current.add(found)
	r.Periods = slices.DeleteFunc(r.Periods, func(p span) bool { return !p.inLastHour(now) })
	if began := now.Truncate(periodLength); len(r.Periods) == 0 || r.Periods[len(r.Periods)-1].Began.Before(began) {
		r.Periods = append(r.Periods, span{Began: began})
	}
	r.Periods[len(r.Periods)-1].add(found)
}

func (s span) inLastHour(now time.Time) bool { return now.Sub(s.Began) < time.Hour+periodLength }

// loadRecord returns an empty record in place of one that cannot be read.
func loadRecord(ctx context.Context, st *redisconn.Store, sh redisconn.Shard, l keyspace.Label) (r record, err error) {
	stored, err := st.Client.GetRange(ctx, sh.Key(RecordName(l)), 0, -1).Bytes()
	if err != nil {
		return r, fmt.Errorf("reading the audit's record: %w", err)
	}
	if json.Unmarshal(stored, &r) != nil {
		r = record{}
	}
	return r, nil
}

func (r *record) save(ctx context.Context, st *redisconn.Store, sh redisconn.Shard, l keyspace.Label) error {
	encoded, _ := json.Marshal(r) // strings, numbers and times
	key, pipe := sh.Key(RecordName(l)), st.Client.Pipeline()
	redisconn.Bookkeep(ctx, pipe, "SET", key, encoded, "PX", recordLife.Milliseconds())
	pipe.Touch(ctx, key) // or eviction would take it first
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("saving the audit's record: %w", err)
	}
	return nil
}

// Proof is what the continuous audit shows of one keyspace, over all shards.
type Proof struct {
	LastHour Tally `json:"last_hour"`
	// Recent is the last whole pass and the one under way. So what it finds stays here until a whole pass has not.
	Recent Tally `json:"recent"`
	// RowsOnly says that values cannot be compared, so that a pass finds only the entries whose rows have gone since the last.
	RowsOnly bool `json:"rows_only"`
	// PassSeconds is how long the last pass took with the wait after it, or the one under way has taken if that is longer.
	PassSeconds float64 `json:"pass_seconds"`
	// Since is when the last whole pass began: every entry has been compared with its row since. It is zero until each
	// shard has had one.
	Since time.Time `json:"since,omitzero"`
}

// LoadProof reads a keyspace's records. It passes over the shards that are down.
func LoadProof(ctx context.Context, st *redisconn.Store, l keyspace.Label) (p Proof, err error) {
	now := st.Now()
	since := now
	for _, sh := range st.Shards() {
		var r record
		if !st.Down(sh.Key("")) {
			if r, err = loadRecord(ctx, st, sh, l); err != nil {
				return p, err
			}
		}
		for _, period := range r.Periods {
			if period.inLastHour(now) {
				p.LastHour.add(period.Tally)
			}
		}
		p.RowsOnly = p.RowsOnly || r.RowsOnly
		p.Recent.add(r.Last.Tally)
		p.Recent.add(r.Current.Tally)
		p.PassSeconds = max(p.PassSeconds, r.Apart.Seconds(), r.Last.Ended.Sub(r.Last.Began).Seconds(), now.Sub(cmp.Or(r.Current.Began, now)).Seconds())
		since = timing.Earlier(since, r.Last.Began)
	}
	p.Since = since
	return p, nil
}
