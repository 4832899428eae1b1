package hotkey

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// BenchmarkZipf reports which of a million keys a minute of windows makes hot, against their true rates.
// Keys within a factor of two of the threshold are left aside.
func BenchmarkZipf(b *testing.B) {
	cumulative, total := make([]float64, 1_000_000), 0.0
	for i := range cumulative {
		total += 1 / float64(i+1)
		cumulative[i] = total
	}
	for _, qps := range []float64{10_000, 100_000, 200_000, 500_000} {
		b.Run(fmt.Sprintf("%.0f reads a second", qps), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var right, wrong, wanted float64
			for b.Loop() {
				s, hot := simulate(), map[string]bool{}
				for range 60 {
					window, open := counts{}, 0.0
					for range monitor.WindowCommands {
						if open += random.ExpFloat64() / qps; open > monitor.WindowTime.Seconds() {
							break
						}
						i, _ := slices.BinarySearch(cumulative, random.Float64()*total)
						window[strconv.Itoa(i+1)]++
					}
					s.windows(1, window, min(time.Duration(open*float64(time.Second)), monitor.WindowTime))
					for key := range s.proven() {
						hot[key] = true
					}
				}
				wanted += float64(int(qps / total / (2 * s.minQPS)))
				for key := range hot {
					switch rank, _ := strconv.ParseFloat(key, 64); {
					case qps/total/rank >= 2*s.minQPS:
						right++
					case qps/total/rank <= s.minQPS/2:
						wrong++
					}
				}
			}
			b.ReportMetric(right/(right+wrong), "precision")
			b.ReportMetric(right/wanted, "recall")
		})
	}
}

// BenchmarkPromotion reports the time from the first of 1,000 reads a second to the key's envelope.
func BenchmarkPromotion(b *testing.B) {
	w := wire(b, testenv.New(b, hourly("")))
	w.run()
	repeat(b, Gap, func(ctx context.Context) { _, _ = w.Watch(ctx, w.Store.Shards()[0]) })
	var took []time.Duration
	for b.Loop() {
		key := "product:" + strconv.Itoa(len(took))
		w.set(key, `{"id":1}`, time.Hour)
		time.Sleep(rand.N(monitor.MaxGap))
		start, sent := time.Now(), int64(0)
		stop := repeat(b, every(time.Millisecond), func(ctx context.Context) {
			for ; sent <= time.Since(start).Milliseconds(); sent++ {
				w.App.Get(ctx, key)
			}
		})
		testenv.Eventually(b, "promotion", func() bool { return w.Entry(key).Form == codec.Envelope })
		took = append(took, time.Since(start))
		stop()
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds(), "median-s")
	b.ReportMetric(took[len(took)-1].Seconds(), "worst-s")
}

// BenchmarkKeep reports what one Keep costs when no entry has changed.
func BenchmarkKeep(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(n, " hot keys"), func(b *testing.B) {
			w, keys := wire(b, testenv.New(b, hourly(`promote = "in_place"`))), productKeys(n)
			pipe := w.App.Pipeline()
			for page := range slices.Chunk(keys, 1000) {
				for _, key := range page {
					pipe.Set(b.Context(), key, `{"id":1}`, time.Hour)
				}
				_, err := pipe.Exec(b.Context())
				testenv.Must(b, err)
			}
			w.pin(keys...)
			for range n/maxProbes + 1 {
				w.keep()
			}
			before, _ := usage(b, w.Store)
			for b.Loop() {
				w.keep()
			}
			after, _ := usage(b, w.Store)
			b.ReportMetric((after-before)/float64(b.N), "redis-ms/op")
			wire(b, w.Rig) // loads the record once
			reloaded, _ := usage(b, w.Store)
			b.ReportMetric(reloaded-after, "redis-ms/reload")
		})
	}
}

// BenchmarkWindow reports what one window adds to the CPU time of a Redis that is kept busy. With a
// window a second, 10 ms is 1%.
func BenchmarkWindow(b *testing.B) {
	for name, command := range map[string][]any{
		"GET":          {"GET", "product:123456"},
		"SET of 260 B": {"SET", "product:123456", strings.Repeat("v", 260)},
	} {
		b.Run(name, func(b *testing.B) {
			s := bare(b)
			background(b, func(ctx context.Context) {
				for pipe := s.Client.Pipeline(); ctx.Err() == nil; _, _ = pipe.Exec(ctx) {
					for range 100 {
						pipe.Do(ctx, command...)
					}
				}
			})
			var extra []float64
			for b.Loop() {
				ms0, n0 := usage(b, s)
				time.Sleep(monitor.WindowTime)
				ms1, n1 := usage(b, s)
				_, err := captureWindow(b.Context(), s, s.Shards()[0].Addr)
				testenv.Must(b, err)
				time.Sleep(monitor.WindowTime / 5)
				ms2, n2 := usage(b, s)
				extra = append(extra, ms2-ms1-(n2-n1)*(ms1-ms0)/(n1-n0))
			}
			slices.Sort(extra)
			b.ReportMetric(extra[len(extra)/2], "redis-ms/window")
		})
	}
}

// usage returns the CPU time that Redis has used, and the commands that it has served.
func usage(b *testing.B, s *redisconn.Store) (ms, commands float64) {
	info, err := redisconn.ReadInfo(b.Context(), s.Client)
	testenv.Must(b, err)
	user, _ := strconv.ParseFloat(info["used_cpu_user"], 64)
	system, _ := strconv.ParseFloat(info["used_cpu_sys"], 64)
	return 1000 * (user + system), float64(info.Int("total_commands_processed"))
}
