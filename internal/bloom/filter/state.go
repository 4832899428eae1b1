package filter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// State describes a filter at one moment.
type State struct {
	Present bool `json:"present"` // the bitmap or the manifest is there, and makes sense
	Sealed  bool `json:"sealed"`  // it is complete
	// Unsure means that a new row may be missing from it, and that it needs no rebuild.
	Unsure bool   `json:"unsure,omitempty"`
	Reason string `json:"reason,omitempty"` // why it is not Usable

	Bytes int64  `json:"bytes"`
	Parts int    `json:"parts,omitempty"` // if it has several
	M     uint64 `json:"m"`               // of each part
	K     uint64 `json:"k"`
	Added int64  `json:"added"` // keys announced since the last build

	// These describe the last build that was published.
	IDs               int64     `json:"ids"`
	FalsePositiveRate float64   `json:"false_positive_rate"` // estimated from the share of bits set
	Built             time.Time `json:"built,omitzero"`
}

// Intact reports whether the filter has lost no key, and so turns keys away.
func (s State) Intact() bool { return s.Present && (s.Sealed || s.Unsure) }

// Usable reports whether the filter is intact, and nothing keeps new rows from reaching it.
func (s State) Usable() bool { return s.Intact() && s.Reason == "" }

// LoadState reads the state of a keyspace's filter.
func LoadState(ctx context.Context, rdb redis.Cmdable, label keyspace.Label) (State, error) {
	pipe := rdb.Pipeline()
	sealed, members := pipe.SIsMember(ctx, label.Added(), Seal), pipe.SCard(ctx, label.Added())
	unsure := pipe.SIsMember(ctx, label.Added(), Unsure)
	size, bits := pipe.StrLen(ctx, label.Bloom()), readBits(ctx, pipe, label.Bloom(), nil)
	fields := pipe.HGetAll(ctx, InfoKey(label))
	var info struct {
		IDs     int64   `redis:"ids"`
		Rate    float64 `redis:"rate"`
		Built   int64   `redis:"built"`
		Reason  string  `redis:"reason"`
		Trouble string  `redis:"suspended"`
		Expires int64   `redis:"expires"`
	}
	_, err := pipe.Exec(ctx)
	if err == nil {
		err = fields.Scan(&info)
	}
	if err != nil {
		return State{}, fmt.Errorf("reading the state of the filter %s: %w", label.Bloom(), err)
	}

	l, _ := splitBits(bits)
	s := State{
		Present: l != Layout{}, Sealed: sealed.Val(), Unsure: unsure.Val(),
		Bytes: size.Val(), M: l.M, K: l.K, Added: members.Val(),
		IDs: info.IDs, FalsePositiveRate: info.Rate,
	}
	if l.Parts > 1 {
		s.Parts, s.Bytes = l.Parts, l.Bytes()
	}
	if info.Built > 0 {
		s.Built = time.UnixMilli(info.Built)
	}
	marked := s.Sealed || s.Unsure
	if marked {
		s.Added = max(s.Added-1, 0)
	}
	switch {
	case s.Intact():
		s.Reason = info.Trouble
	case s.Built.IsZero():
		s.Reason = cmp.Or(info.Reason, "it has not been built")
	case marked && info.Expires > 0 && time.Now().UnixMilli() >= info.Expires:
		s.Reason = "it lapsed, since no daemon was tending it"
	case marked:
		s.Reason = "its bitmap was lost"
	default:
		s.Reason = cmp.Or(info.Reason, "its set of added keys was lost")
	}
	return s, nil
}
