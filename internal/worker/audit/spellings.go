package audit

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// speller is a source that may take an id for another's, as MySQL takes "u5" for "U5" and "007" for 7.
type speller interface {
	// LoadSpelled returns the rows of such ids, by their folded ids.
	LoadSpelled(ctx context.Context, t *budget.Ticket, ids []string) (map[string]source.Row, error)
}

// spelledRows returns what the Foreign ones among some rows stand for, if changes delete such keys.
func (o *Options) spelledRows(ctx context.Context, rows []source.Row) (spelled map[string]source.Row, err error) {
	s, can := o.Source.(speller)
	if !can || o.blameGate == nil || !o.Keyspace.HasSpellings() {
		return nil, nil
	}
	var ids []string
	for _, row := range rows {
		if row.Outcome == source.Foreign {
			ids = append(ids, row.ID)
		}
	}
	if ids == nil {
		return nil, nil
	}
	err = o.Source.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
		began := time.Now()
		spelled, err = s.LoadSpelled(ctx, t, ids)
		if o.loaded != nil {
			o.loaded(len(spelled), time.Since(began))
		}
		return err
	})
	return spelled, err
}
