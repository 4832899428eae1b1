package audit

import (
	"math"
	"strconv"
	"testing"
)

func TestEveryKeyHasTheSameChance(t *testing.T) {
	const keys, size, rounds = 10, 2, 20_000
	drawn := map[string]float64{}
	for range rounds {
		s := sampler{size: size, check: func(sample []string) error {
			for _, key := range sample {
				drawn[key]++
			}
			return nil
		}}
		for i := range keys {
			_ = s.offer(strconv.Itoa(i))
		}
		_ = s.flush()
	}
	for i := range keys {
		// Seven standard deviations.
		if n := drawn[strconv.Itoa(i)]; math.Abs(n-rounds*size/keys) > 400 {
			t.Errorf("key %d was drawn %.0f times in %d", i, n, rounds)
		}
	}
}
