package sqldb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	// fanOut is the number of parts into which a failing batch, or range of ids, is split.
	fanOut = 8
	// maxFailing bounds the ids that are remembered as failing.
	maxFailing = 1000
	// slowStreak is how many ids may run out of time, with no success between, before the query is blamed.
	slowStreak = 3
)

// history is what a table remembers of single ids. It only saves queries, and never answers for an id.
type history struct {
	mu      sync.Mutex
	witness []string        // an id that lately had a row, if one is known
	failing map[string]bool // asked for alone, so that they fail no batch again
	slow    int             // the streak so far
}

func (h *history) lastWitness(k *key) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.witness != nil && !k.spells(h.witness[0]) {
		return nil
	}
	return h.witness
}

func (h *history) setWitness(witness []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.witness = witness
}

func (h *history) succeeded(ids []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.slow = 0
	if len(ids) == 1 {
		delete(h.failing, ids[0])
	}
}

// failed remembers an id, and reports whether too many have now run out of time.
func (h *history) failed(id string, slow bool) (allSlow bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slow && !h.failing[id] {
		h.slow++
	}
	if h.failing == nil || len(h.failing) == maxFailing {
		h.failing = map[string]bool{}
	}
	allSlow = slow && h.slow >= slowStreak && !h.failing[id]
	h.failing[id] = true
	return allSlow
}

// together returns how many of the first ids can share a statement.
func (h *history) together(ids []string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failing) > 0 {
		if i := slices.IndexFunc(ids, func(id string) bool { return h.failing[id] }); i >= 0 {
			return max(i, 1)
		}
	}
	return len(ids)
}

// split deals with a statement that failed. It queues the ids again in smaller parts, answers for an id
// that stands alone, or returns the error if the fault is not a row's.
func (ld *load) split(ctx context.Context, ids []string, err error) error {
	tb, slow := ld.table, ld.table.timedOut(err)
	if !tb.rowFault(err) || tb.ks.Keys.Single() {
		return err
	}
	if slow && !ld.slow {
		ld.slow = true
		if err := tb.responds(ctx, ld.ticket); err != nil {
			return err
		}
	}
	if len(ids) > 1 {
		parts := slices.Collect(slices.Chunk(ids, (len(ids)+fanOut-1)/fanOut))
		ld.parts = append(parts, ld.parts...)
		return nil
	}

	id := ids[0]
	if ld.layout.key.folds() && tb.server.Fault(err) == BadText && strings.ContainsFunc(id, func(r rune) bool { return r > 0x7f }) {
		*ld.answer(id) = source.Row{ID: id, Outcome: source.Foreign, Problem: causeCharset}
		return nil
	}
	if !slow && !ld.works {
		if err := ld.tryOthers(ctx, id); err != nil {
			return err
		}
	}
	if tb.history.failed(id, slow) {
		return fmt.Errorf("the query is too slow for one id after another: %w", err)
	}
	*ld.answer(id) = source.Row{ID: id, Outcome: source.Failed, Problem: tb.server.dialect.Cause(err)}
	return nil
}

// tryOthers returns an error if the query fails for other ids too: for one that had a row, and for a few
// from all over the load, since bad rows are often neighbours.
func (ld *load) tryOthers(ctx context.Context, failing string) error {
	tb := ld.table
	if tb.history.lastWitness(&ld.layout.key) == nil {
		if err := tb.checkNotEmpty(ctx, ld.ticket, ld.layout); err != nil && !tb.rowFault(err) {
			return err
		}
	}
	last := len(ld.ask) - 1
	others := slices.Concat(tb.history.lastWitness(&ld.layout.key), []string{ld.ask[last], ld.ask[last*2/3], ld.ask[last/3]})
	tried := map[string]bool{failing: true}
	var err error
	for _, id := range others {
		if tried[id] {
			continue
		}
		tried[id] = true
		st := ld.layout.batch([]string{id}).within(briefly(tb.ks.QueryLimit()))
		err = tb.readCells(ctx, ld.ticket, st, skipRow)
		if err == nil || tb.timedOut(err) { // a slow id does not have this fault
			ld.works = true
			return nil
		}
		if !tb.rowFault(err) {
			return err
		}
	}
	if err == nil {
		return nil
	}
	tb.history.setWitness(nil)
	return fmt.Errorf("the query fails for each of the %d ids that were tried alone: %w", len(tried), err)
}

// responds returns an error if the query runs out of time even when it reads no row. Asking for fewer
// ids is then no cure.
func (tb *Table) responds(ctx context.Context, t *budget.Ticket) error {
	st := tb.noRows().within(min(tb.ks.QueryLimit(), ClientMargin))
	err := tb.readCells(ctx, t, st, skipRow)
	if tb.timedOut(err) {
		return tb.server.named(ErrBlocked)
	}
	return err
}
