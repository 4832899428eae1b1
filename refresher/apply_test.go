package refresher

import (
	"context"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// applyUpdate hands over the log's word that product 1 went from "old" to "new", and reports whether that needs no query.
func (w *world) applyUpdate() (known bool) {
	w.t.Helper()
	checks := []outcome.Check{{Key: key(1), Turn: outcome.First}}
	updates := source.Updates{key(1): {Before: row(1, "old"), After: row(1, "new")}}
	_, err := w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Committed, Checks: checks, Updates: updates})
	testenv.Must(w.t, err)
	return checks[0].Known != 0
}

// described is Evidence whose gate knows the query's columns.
type described struct {
	Evidence
	schema source.Schema
}

func (d described) Gate(ks *keyspace.Keyspace) judge.Gate {
	return judge.Gate{Judge: judge.New(ks, d.schema), Evidence: d.Evidence.Gate(ks).Evidence}
}

func (w *world) describeToGate() {
	ticket := w.ticket()
	defer ticket.Release()
	schema, err := w.opts.Sources[w.Keyspace].Describe(w.ctx, ticket)
	testenv.Must(w.t, err)
	w.opts.Evidence = described{w.opts.Evidence, schema}
}

func TestTheLogsValueLeavesAnEntryToTheQueryUntilTheGateKnowsItsColumns(t *testing.T) {
	w := newWorld(t, "follow {}")
	w.set(key(1), row(1, "old"), time.Hour)
	if w.applyUpdate() {
		t.Error("the key is taken for current")
	}
	w.holds(key(1), codec.Plain, row(1, "old"))
}

func TestTheLogsValueReplacesOnlyTheOldRow(t *testing.T) {
	w := newWorld(t, "follow {}")
	w.describeToGate()
	for cached, replaced := range map[string]bool{
		row(1, "old"): true, `{"name": "old", "id": 1}`: true, row(1, "new"): true,
		row(1, "newer"): false, `{"id":1,"name":"old","own":5}`: false, "null": false, "not JSON": false,
	} {
		w.set(key(1), cached, 0)
		want := cached
		if replaced {
			want = row(1, "new")
		}
		if known, got := w.applyUpdate(), w.App.Get(w.ctx, key(1)).Val(); got != want || known != replaced {
			t.Errorf("%s became %s, and is known: %v", cached, got, known)
		}
	}
	if n := w.queries.Load(); n != 0 {
		t.Errorf("%d queries", n)
	}
}

// overtaken is a Writer that lets the app act just before each compare-and-set.
type overtaken struct {
	entries.Writer
	app func()
}

func (o overtaken) Swap(ctx context.Context, writes []entries.Write) ([]entries.Result, error) {
	o.app()
	return o.Writer.Swap(ctx, writes)
}

func TestTheLogsValueLosesToTheAppsSetAndDelete(t *testing.T) {
	w := newWorld(t, "follow {}")
	w.describeToGate()
	writer := w.opts.Writer
	for want, app := range map[string]func(){
		row(1, "newer"): func() { w.set(key(1), row(1, "newer"), time.Hour) },
		"":              func() { w.update(1, "newer") },
	} {
		w.set(key(1), row(1, "old"), time.Hour)
		w.opts.Writer = overtaken{writer, app}
		if known, got := w.applyUpdate(), w.App.Get(w.ctx, key(1)).Val(); got != want || known {
			t.Errorf("the key holds %q, want %q; it is known: %v", got, want, known)
		}
	}
}

func TestTheLogsValueIsNotWrittenWhileTheFormatIsUnknown(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, testenv.Unstated+products("follow {}"))
	r.Products(1)
	w := on(t, r)
	w.keepEvidence()
	w.describeToGate()
	w.set(key(1), row(1, "old"), 0)
	if w.applyUpdate() {
		t.Error("the key is taken for current")
	}
	w.holds(key(1), codec.Plain, row(1, "old"))
}
