package check

import (
	"fmt"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// stallingBytes is a string that Redis takes about 10 ms to copy, as it does now and then to grow one.
const stallingBytes = 10e6

func (tb *table) filterLayout() filter.Layout {
	return filter.LayoutFor(tb.ids, tb.ks.Bloom.Parts, tb.ks.Bloom.FalsePositiveRate)
}

// filterSize says whether the strings of a filter in Stoker's own layout are too large for Redis.
func (r *Report) filterSize(tb *table) {
	t, l := r.on("filter").of(tb.ks), tb.filterLayout()
	text := fmt.Sprintf("%s take %s", counted(tb.ids, "id"), display.Bytes(l.Bytes()))
	if l.Parts > 1 {
		text += fmt.Sprintf(", in %d parts of %s", l.Parts, display.Bytes(l.PartBytes()))
	}
	cure := fmt.Sprintf("set bloom.parts = %d", l.AdvisedParts())
	switch l.Parts {
	case keyspace.MaxFilterParts:
		cure = "raise bloom.false_positive_rate, or split the keyspace"
	case 1:
		cure += ", once the apps can read a filter in parts; one that cannot is refused nothing"
	}
	switch {
	case l.M > filter.MaxBits:
		t.add(Problem, text+", and a Redis string holds 512 MiB", cure)
	case l.PartBytes() > stallingBytes:
		t.add(Warning, fmt.Sprintf("%s, so each build can stall Redis for about %d ms", text, l.PartBytes()/1e6), cure)
	default:
		t.ok("%s", text)
	}
}
