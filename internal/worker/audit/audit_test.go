package audit_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const products = `keyspace "product" {
	key   = "product:<id>"
	query = "SELECT id, name FROM product"
	ttl   = "1h"
	format { mixed_forms = false }
}`

func options(r *testenv.Rig) audit.Options {
	return audit.Options{Store: r.Store, Source: r.Table(), Lister: r.Table(), Keyspace: r.Keyspace, MaxDuty: 1}
}

func set(t *testing.T, r *testenv.Rig, entries map[string]string) {
	pipe := r.App.Pipeline()
	for key, value := range entries {
		pipe.Set(t.Context(), key, value, 0)
	}
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)
}

func expect(t *testing.T, opts audit.Options, want string) audit.Report {
	t.Helper()
	report, err := audit.Run(t.Context(), opts)
	testenv.Must(t, err)
	if report.String() != want {
		t.Errorf("got %s, want %s\n%+v", report, want, report.Examples)
	}
	return report
}

func TestEachEntryGetsItsVerdict(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products)
		r.Products(10)
		set(t, r, map[string]string{
			"product:1":  `{"name": "p1", "id": 1.0}`,
			"product:99": "NULL_OBJECT",
			"product:2":  `{"id":2,"name":"old","sold":1}`,
			"product:3":  "NULL_OBJECT",
			"product:98": `{"id":98,"name":"gone"}`,
			"product:4":  "\x1f\x8b\x08\x00\x00",
			"product:5":  `{"expire_time":1,"value":"{\"id\":5,\"name\":\"p5\"}"}`,
			"product:6":  `{"expire_time":1,"value":{"id":6,"name":"p6"}}`,

			"product:007":                        `{"id":7,"name":"p7"}`,
			"\xac\xed\x00\x05t\x00\x09product:8": "x",
			"product:1:updating":                 "1",
			"old:product:1":                      "x",
		})
		report := expect(t, options(r), "2 matching, 2 stale, 1 orphaned, 3 unreadable, 1 in the wrong form, 1 skipped")
		if want := map[string]int{"name": 1, "sold": 1, "(null marker)": 1}; !reflect.DeepEqual(report.Members, want) || len(report.Causes) != 4 {
			t.Errorf("members %v, causes %v", report.Members, report.Causes)
		}
		if share, ok := report.Consistent(); share != 2.0/9 || !ok || report.Cached != 10 {
			t.Errorf("a share of %v, of %d keys", share, report.Cached)
		}
	})
}

func TestEnvelopeWithoutItsValueStandsForAMissingRow(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, `keyspace "product" {
		key   = "product:<id>"
		query = "SELECT id, name FROM product"
		mode  = "logical"
		ttl   = "1h"
		format { preset = "cachedata" }
	}`)
	r.Products(2)
	set(t, r, map[string]string{"product:1": `{"expireTime":1}`, "product:2": `{"loading":false,"expireTime":1}`})
	r.DB.Do("DELETE FROM product WHERE id = 2")
	r.DB.Do("INSERT INTO product VALUES (3, 'p3')")
	expect(t, options(r), "1 matching, 1 stale")
}

func TestWriteInFlightIsNotBlamed(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products)
	r.Products(4)
	const old = `{"id":0,"name":"old"}`
	set(t, r, map[string]string{"product:1": old, "product:2": old, "product:3": old, "product:4": old})
	var queries atomic.Int32
	r.AfterQuery(func() {
		if queries.Add(1) == 3 { // the columns, the first look, and now the second
			r.App.Del(t.Context(), "product:1")
			set(t, r, map[string]string{"product:2": `{"id":2,"name":"p2"}`, "product:3": `{"id":3,"name":"newer"}`})
		}
	})
	if report := expect(t, options(r), "1 matching, 1 stale, 2 skipped"); report.Examples[0].Key != "product:4" {
		t.Error(report.Examples)
	}
}

func TestSampleBoundsTheQueriesAndAllReadsEveryKey(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products)
	r.Products(1200)
	entries := map[string]string{}
	for id := 1; id <= 1200; id++ {
		entries[fmt.Sprint("product:", id)] = fmt.Sprintf(`{"id":%d,"name":"p%[1]d"}`, id)
	}
	set(t, r, entries)
	opts := options(r)
	opts.Sample = 100
	if report := expect(t, opts, "100 matching"); report.Cached != 1200 || r.Queries() != 2 {
		t.Errorf("%d keys, %d queries", report.Cached, r.Queries())
	}
	expect(t, options(r), "1200 matching")
}

func TestEmptyTableIsAFailureAndOrphansNothing(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products)
	r.Products(0)
	set(t, r, map[string]string{"product:1": `{"id":1}`})
	if report, err := audit.Run(t.Context(), options(r)); !errors.Is(err, source.ErrEmpty) || report.Orphaned > 0 {
		t.Errorf("got %s, %v", report, err)
	}
}

func TestRejectedKeyIsBlamedOnlyIfItStaysRejectedAndReal(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products)
	r.Products(10_001) // more than one query's ids
	opts, asked := options(r), 0
	rejected := []string{"product:1", "product:2", "product:10001"}
	opts.Filter = func(_ context.Context, keys []string) (answers []filter.Answer, _ error) {
		if asked += len(keys); asked > 10_001 {
			rejected = rejected[1:]
			r.DB.Do("DELETE FROM product WHERE id = 2")
		}
		for _, key := range keys {
			answers = append(answers, map[bool]filter.Answer{true: filter.Absent, false: filter.Maybe}[slices.Contains(rejected, key)])
		}
		return answers, nil
	}
	if report := expect(t, opts, "no entries; the filter rejects 1 of 10001 real keys"); report.Examples[0].Key != "product:10001" {
		t.Error(report.Examples)
	}
}

func TestCountingDoesNotExcuseAStaleHash(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, `keyspace "product" {
		key      = "product:<id>"
		query    = "SELECT id, name, id * 10 AS views FROM product"
		ttl      = "1h"
		shape    = "hash"
		counters = ["views"]
	}`)
	r.Products(1)
	testenv.Must(t, r.App.HSet(t.Context(), "product:1", "id", 1, "name", "old", "views", 10).Err())
	r.AfterQuery(func() { r.App.HIncrBy(t.Context(), "product:1", "views", 1) })
	report, err := audit.Run(t.Context(), options(r))
	if err != nil || report.Members["name"] != 1 || report.Skipped > 0 {
		t.Errorf("got %s and %v, with the members %v", report, err, report.Members)
	}
}
