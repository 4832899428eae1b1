package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestWorkSideBySideKeepsItsOrderAndTellsWhatSucceeded(t *testing.T) {
	items, failure := make([]int, 100), errors.New("refused")
	for i := range items {
		items[i] = i
	}
	if got, err := sideBySide(items, func(i int) (int, error) { return i, nil }); err != nil || !slices.Equal(got, items) {
		t.Errorf("got %v, %v", got, err)
	}
	first := make(chan struct{})
	got, err := sideBySide([]int{0, 1}, func(i int) (int, error) {
		if i == 0 {
			close(first)
			return i, nil
		}
		<-first
		return i, failure
	})
	if !errors.Is(err, failure) || !slices.Equal(got, []int{0}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestManyJobsOverlapAndAreToldInOrderThoughSomeFail(t *testing.T) {
	for n, want := range map[int]int32{16: 1, 100: 8} {
		synctest.Test(t, func(t *testing.T) {
			var items, told []int
			for i := range n {
				items = append(items, i)
			}
			var running atomic.Int32
			var overlapped atomic.Bool
			eachJob(items, func(i int) (int, error) {
				defer running.Add(-1)
				if now := running.Add(1); now > want {
					t.Errorf("%d of %d jobs ran at once", now, n)
				} else if now == want {
					overlapped.Store(true)
				}
				time.Sleep(time.Duration(n-i) * time.Second)
				return -i, []error{nil, errors.ErrUnsupported}[i%2]
			}, func(i, result int, err error) {
				if told = append(told, i); result != -i || (err != nil) != (i%2 == 1) {
					t.Errorf("job %d gave %d, %v", i, result, err)
				}
			})
			if !slices.Equal(told, items) || !overlapped.Load() {
				t.Errorf("told %v; %d at once: %t", told, want, overlapped.Load())
			}
		})
	}
}

// So many keyspaces share their scans and their round trips.
func TestEachOfManyKeyspacesIsJudgedAndReportedByItself(t *testing.T) {
	t.Parallel()
	var hcl string
	var keys []string
	for i := range 20 {
		name := fmt.Sprintf("k%02d", i)
		hcl += strings.NewReplacer(`"product"`, `"`+name+`"`, "product:", name+":").Replace(products(`ttl = "1h"`, "prewarm {}", "bloom {}"))
		keys = append(keys, name+":1")
	}
	r := testenv.New(t, hcl)
	r.Products(10)
	for id := range 9 {
		testenv.Must(t, r.App.Set(t.Context(), fmt.Sprint("k19:", id+1), "<xml/>", 0).Err())
	}
	out := stoker(t, r.Path, 1, "prewarm")
	if strings.Count(out, "10 filled") != 19 || r.App.Exists(t.Context(), "k19:10").Val() > 0 {
		t.Errorf("all but the last, whose format is contradicted, should be filled:\n%s", out)
	}
	if out := stoker(t, r.Path, 0, append([]string{"refresh"}, keys[:19]...)...); strings.Count(out, "1 refreshed") != 19 {
		t.Errorf("want a key of each refreshed:\n%s", out)
	}
	if out := stoker(t, r.Path, 0, "bloom", "rebuild"); strings.Count(out, "took") != 20 || !slices.IsSorted(strings.Split(out, "\n")[:20]) {
		t.Errorf("want a line for each filter, in order:\n%s", out)
	}

	r.Start("run")
	testenv.Eventually(t, "every keyspace to have a leader and a filter", func() bool {
		return !slices.ContainsFunc(statusOf(t, r.Path).Keyspaces, func(ks status.Keyspace) bool {
			return ks.Leader == "" || ks.Filter == nil || !ks.Filter.Usable() || (ks.Held != "") != (ks.Name == "k19")
		})
	})
	contains(t, stoker(t, r.Path, 0, append([]string{"hot", "pin"}, keys[1:]...)...), "k19 is held")
	for i, ks := range statusOf(t, r.Path).Keyspaces {
		if ks.HotKeys != min(i, 1) || i > 0 && ks.Hottest[0].Key != keys[i] {
			t.Errorf("%s has the hot keys %v", ks.Name, ks.Hottest)
		}
	}
}
