package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	// lineEvery paces the progress lines that go to a pipe or the journal.
	lineEvery = 2 * time.Second
	// countAfter spares a short job the query for its total.
	countAfter = 200 * time.Millisecond
)

// meter shows a job's progress: as a bar on a terminal, and as plain lines elsewhere.
type meter struct {
	w     io.Writer
	label string
	bar   *progressbar.ProgressBar // nil off a terminal

	start, printed time.Time
	before         int64
	total          atomic.Int64 // 0 until it is known

	stopCounting func()
}

// startMeter starts a meter at the keys done before. count, if not nil, finds the total while the job
// is already running.
func startMeter(ctx context.Context, w io.Writer, label string, before int64, count func(context.Context) (int64, error)) *meter {
	m := &meter{w: w, label: label, before: before, start: time.Now(), printed: time.Now()}
	if _, ok := asTerminal(w); ok {
		m.bar = progressbar.NewOptions64(-1,
			progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(label),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("keys"),
			progressbar.OptionSetPredictTime(true), progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	m.stopCounting = loop.Background(ctx, func(ctx context.Context) {
		if count == nil || loop.Sleep(ctx, countAfter) != nil {
			return
		}
		n, err := count(ctx)
		if err == nil { // the job itself reports what is wrong
			m.total.Store(n)
		}
	})
	return m
}

// show takes the keys done so far, and the total if the job knows it.
func (m *meter) show(done, total int64) {
	total = max(total, m.total.Load())
	known := total > 0
	if m.bar != nil {
		// The bar counts this run alone, or its rate would be wrong; and rows may be added meanwhile.
		if left := max(total, done+1) - m.before; known && left != m.bar.GetMax64() {
			m.bar.ChangeMax64(left)
		}
		_ = m.bar.Set64(done - m.before)
		return
	}
	if time.Since(m.printed) < lineEvery {
		return
	}
	m.printed = time.Now()
	rate := float64(done-m.before) / time.Since(m.start).Seconds()
	if known && total >= done && rate > 0 {
		left := display.Seconds(float64(total-done) / rate)
		fmt.Fprintf(m.w, "%s: %d of %d keys (%d%%), %.0f keys/s, %s left\n", m.label, done, total, 100*done/total, rate, left)
	} else {
		fmt.Fprintf(m.w, "%s: %d keys, %.0f keys/s\n", m.label, done, rate)
	}
}

func (m *meter) stop() {
	m.stopCounting()
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}
