package audit

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// readWithRows is how many entries of a batch are read although they have rows, to learn what entries are like.
	readWithRows = 8
	// mostDeleted bounds the keys that are remembered as deleted, and mostMarkers the app's own ways to say "no row".
	mostDeleted = 1000
	mostMarkers = 16
)

// Orphans takes the place of the comparison where values cannot be compared, as in a keyspace that only deletes. It finds
// the entries whose rows have gone. The audit's Source then only has to tell which ids have rows.
type Orphans struct {
	Gate func() judge.Gate
	// NoteRows tells the gate's evidence what entries that have rows are like.
	NoteRows func(...judge.Likeness)

	// An app may cache something of its own for an id with no row. That shows when it does so at a key that was deleted.
	deleted map[string]bool
	markers []string
}

// sight judges some keys by whether they have rows.
func (o *Orphans) sight(ctx context.Context, opts *Options, keys []cached, rows []source.Row, yield func(sighting)) error {
	var toRead []string
	var theirRows []source.Row
	withRows := 0
	for i, row := range rows {
		if row.Outcome == source.Found {
			withRows++
		}
		if row.Outcome == source.Absent || row.Outcome == source.Found && withRows <= readWithRows {
			toRead, theirRows = append(toRead, keys[i].key), append(theirRows, row)
		} else {
			yield(sighting{Finding: judge.Finding{Key: keys[i].key, Verdict: judge.ByRow(row)}})
		}
	}
	var seen []judge.Observation
	err := entries.New(opts.Store.Client, opts.Store.Now).ReadToJudge(ctx, &opts.Keyspace.Format, toRead, func(i int, e entries.Entry) bool {
		seen = append(seen, judge.Observation{Key: toRead[i], Entry: e, Row: theirRows[i]})
		return true
	})
	o.NoteRows(o.Gate().Typical(slices.DeleteFunc(slices.Clone(seen), func(s judge.Observation) bool {
		return s.Row.Outcome != source.Found || s.Entry.Form == codec.Missing
	}))...)
	gate := o.Gate()
	for _, s := range seen {
		verdict := gate.BlameByRow(s.Key, s.Entry, s.Row)
		if verdict == judge.Orphaned && o.isMarker(s.Key, s.Entry) {
			verdict = judge.NoRow
		}
		yield(sighting{Finding: judge.Finding{Key: s.Key, Verdict: verdict}, entry: s.Entry, judge: gate.Judge})
	}
	return err
}

// isMarker reports whether an entry with no row may be how the app says so. If it has many ways, any entry may be.
func (o *Orphans) isMarker(key string, e entries.Entry) bool {
	known := slices.Contains(o.markers, e.Raw) || len(o.markers) == mostMarkers
	if !known && o.deleted[key] {
		o.markers = append(o.markers, e.Raw)
		return true
	}
	return known
}

func (o *Orphans) noteDeleted(keys []string) {
	if o.deleted == nil || len(o.deleted) >= mostDeleted {
		o.deleted = map[string]bool{}
	}
	for _, key := range keys[:min(len(keys), mostDeleted)] {
		o.deleted[key] = true
	}
}
