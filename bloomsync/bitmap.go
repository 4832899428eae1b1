package bloomsync

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/display"
)

// bitmaps is every part of a filter, back to back, each with the bytes that Redis is to hold.
type bitmaps struct {
	filter.Layout
	memory []byte
	free   func() // to be called once, after the last use of memory
}

func newBitmaps(l filter.Layout) (*bitmaps, error) {
	memory, free, err := allocate(l.Bytes())
	if err != nil {
		return nil, fmt.Errorf("taking %s of memory for the filter: %w; raise bloom.false_positive_rate", display.Bytes(l.Bytes()), err)
	}
	b := &bitmaps{Layout: l, memory: memory, free: free}
	for part := range l.Parts {
		copy(b.part(part), l.Header())
	}
	return b, nil
}

func (b *bitmaps) part(i int) []byte { return b.memory[int64(i)*b.PartBytes():][:b.PartBytes()] }

// falsePositiveRate is estimated from the share of bits that are set. Each part gets as many of the keys that are asked for.
func (b *bitmaps) falsePositiveRate() (rate float64) {
	for part := range b.Parts {
		set := 0
		for words := b.part(part)[len(b.Header()):]; len(words) > 0; words = words[8:] {
			set += bits.OnesCount64(binary.NativeEndian.Uint64(words))
		}
		rate += math.Pow(float64(set)/float64(b.M), float64(b.K))
	}
	return rate / float64(b.Parts)
}

// compute builds the bitmaps of members and of every id. If the table is far from the expected number of
// ids, it does so once more. The caller frees them.
func (f *Filter) compute(ctx context.Context, expected int64, members []string) (*bitmaps, Build, error) {
	target := f.ks.Bloom.FalsePositiveRate
	first := filter.LayoutFor(expected+f.folded.Load()+int64(len(members)), f.ks.Bloom.Parts, target)
	maps, b, err := f.fill(ctx, first, members)
	if err != nil || b.IDs == 0 {
		return maps, b, err
	}
	needed := filter.LayoutFor(b.IDs+f.folded.Load()+int64(len(members)), f.ks.Bloom.Parts, target)
	crowded := needed.M > first.M && b.FalsePositiveRate > 1.2*target
	if !crowded && needed.M > first.M/2 {
		return maps, b, nil
	}
	maps.free()
	return f.fill(ctx, needed, members)
}

func (f *Filter) fill(ctx context.Context, l filter.Layout, members []string) (*bitmaps, Build, error) {
	if l.M > filter.MaxBits {
		return nil, Build{}, fmt.Errorf("the filter needs strings of %s, and one in Redis holds 512 MiB; set bloom.parts = %d, or raise bloom.false_positive_rate",
			display.Bytes(l.PartBytes()), l.AdvisedParts())
	}
	err := f.checkRoom(ctx, l.PartBytes(), l.Keys(f.ks.Label)...)
	if err != nil {
		return nil, Build{}, err
	}
	maps, err := newBitmaps(l)
	if err != nil {
		return nil, Build{}, err
	}
	filled := false
	defer func() {
		if !filled { // a panic counts too, since the daemon outlives it
			maps.free()
		}
	}()

	b := Build{Bytes: l.Bytes()}
	if l.Parts > 1 {
		b.Parts = l.Parts
	}
	var folded int64
	b.IDs, folded, err = maps.addAll(members, f.ks.Keys, func(yield func([]byte)) error { return f.opts.Lister.EachID(ctx, yield) })
	if err != nil {
		return nil, Build{}, err
	}
	f.folded.Store(folded)
	b.FalsePositiveRate = maps.falsePositiveRate()
	filled = true
	return maps, b, nil
}
