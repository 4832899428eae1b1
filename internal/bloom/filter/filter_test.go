package filter

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const label keyspace.Label = "product"

type fixture struct {
	*redis.Client
	t      *testing.T
	reader *Reader
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	rdb := redis.NewClient(&redis.Options{Addr: testenv.Redis(t).Addr})
	t.Cleanup(func() { rdb.Close() })
	return &fixture{Client: rdb, t: t, reader: NewReader(rdb, label)}
}

func (f *fixture) do(args ...any) {
	f.t.Helper()
	testenv.Must(f.t, f.Do(f.t.Context(), args...).Err())
}

func (f *fixture) publish(bits *bloom.BloomFilter) {
	f.do("SET", label.Bloom(), bits)
	f.do("SADD", label.Added(), Seal)
}

func (f *fixture) expect(key string, want Answer) {
	f.t.Helper()
	got, err := f.reader.Test(f.t.Context(), key)
	if err != nil || got[0] != want {
		f.t.Errorf("%q is %v (%v), want %v", key, got, err, want)
	}
}

func (f *fixture) state() State {
	f.t.Helper()
	s, err := LoadState(f.t.Context(), f, label)
	testenv.Must(f.t, err)
	return s
}

func TestTheTestVectorHolds(t *testing.T) {
	f := setUp(t)
	want := []uint64{240, 210, 192, 195, 220, 242, 288}
	if _, got := (Layout{M: 96, K: 7, Parts: 1}).Locate([]byte("product:123")); !slices.Equal(got, want) {
		t.Fatalf("got offsets %v, want %v", got, want)
	}
	f.publish(bloom.New(96, 7))
	for _, p := range want {
		f.expect("product:123", Absent)
		f.do("SETBIT", label.Bloom(), p, 1)
	}
	f.expect("product:123", Maybe)
}

func TestOnlyTheSealAloneMakesAKeyAbsent(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7).AddString("product:7"))
	f.expect("product:123", Absent)
	f.do("SADD", label.Added(), Unsure)
	f.expect("product:123", Unlikely)
	f.do("SREM", label.Added(), Seal)
	f.expect("product:123", Unlikely)
	f.expect("product:7", Maybe)
	testenv.Must(t, Add(t.Context(), f, label, "product:123"))
	f.expect("product:123", Maybe)
	f.do("SREM", label.Added(), Unsure)
	f.expect("product:124", Unfiltered)
}

func TestTheSpecificationsVectorsForPartsHold(t *testing.T) {
	page, err := os.ReadFile("../../../docs/key-format.md")
	testenv.Must(t, err)
	var rows []string
	for _, key := range []string{"product:123", "product:1234567", "user:茶:18446744073709551615:profile"} {
		for _, parts := range []int{16, 1000} {
			l := Layout{M: 96, K: 7, Parts: parts, Build: 4660}
			part, _ := l.Locate([]byte(key))
			rows = append(rows, fmt.Sprintf("| `%s` | %d | `%s` |", key, parts, l.Key(label, part)))
		}
	}
	manifest := Layout{M: 96, K: 7, Parts: 16, Build: 4660}.Manifest()
	rows = append(rows, fmt.Sprintf("`%x %x %x %x %x`", manifest[:8], manifest[8:16], manifest[16:24], manifest[24:32], manifest[32:]))
	for _, row := range rows {
		if !strings.Contains(string(page), row) {
			t.Errorf("the page lacks %s", row)
		}
	}
}

func TestAnswersAreTheLibrarysAtAnySize(t *testing.T) {
	f := setUp(t)
	keys := make([]string, 1700)
	for i := range keys {
		keys[i] = fmt.Sprintf("product:%d\x00é", i)
	}
	for _, bits := range []*bloom.BloomFilter{bloom.New(4801, 7), bloom.New(4801, 2), bloom.New(20_032, 30)} {
		for _, key := range keys[:600] {
			bits.AddString(key)
		}
		f.publish(bits)
		answers, err := f.reader.Test(t.Context(), keys...)
		testenv.Must(t, err)
		for i, key := range keys {
			if want := map[bool]Answer{true: Maybe, false: Absent}[bits.TestString(key)]; answers[i] != want {
				t.Fatalf("m=%d k=%d: %q is %v, want %v", bits.Cap(), bits.K(), key, answers[i], want)
			}
		}
	}
}

func TestAKnownSizeTakesOneRoundTrip(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7))
	f.state() // opens the connection, which has round trips of its own
	n := 0
	count := func(_ context.Context, _ []redis.Cmder, send func() error) error {
		n++
		return send()
	}
	f.AddHook(testenv.Hook{Command: count, Pipeline: count})
	for _, want := range []int{2, 3, 4} {
		if f.expect("product:1", Absent); n != want {
			t.Fatalf("%d round trips so far, want %d", n, want)
		}
	}
}

func TestAClientThatPrefersReplicasAsksThePrimary(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartCluster(1, 1)
	testenv.Must(t, err)
	t.Cleanup(cluster.Stop)
	primary := redis.NewClient(&redis.Options{Addr: cluster.Nodes[0].Addr})
	defer primary.Close()
	app := redis.NewClusterClient(&redis.ClusterOptions{ReadOnly: true, ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: cluster.Nodes[0].Addr}, {Addr: cluster.Nodes[1].Addr}}}}, nil
	}})
	defer app.Close()

	f := &fixture{Client: primary, t: t, reader: NewReader(app, label)}
	f.publish(bloom.New(96, 7))
	f.expect("product:1", Absent)
	if stats := primary.Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_smismember:calls=2,") {
		t.Errorf("the primary was not asked:\n%s", stats)
	}
}

func TestADoubtfulFilterRefusesNothing(t *testing.T) {
	f := setUp(t)
	withHeader := func(words ...uint64) []any {
		bitmap, err := binary.Append(nil, binary.BigEndian, append(words, 0, 0))
		testenv.Must(t, err)
		return []any{"SET", label.Bloom(), bitmap}
	}
	for _, damage := range [][]any{
		{"DEL", label.Bloom()},
		{"DEL", label.Added()},
		{"SREM", label.Added(), Seal},
		{"SET", label.Bloom(), "not a filter"},
		withHeader(0, 7, 0),
		withHeader(96, 0, 96),
		withHeader(96, 7, 97),
		withHeader(1, 1<<63, 1), // what the library makes of no ids
		withHeader(96, 1<<40, 96),
		withHeader(1<<32, 7, 1<<32),
		withHeader(0, 1, 5, 96, 7), // manifests
		withHeader(0, 1<<40, 5, 96, 7),
		withHeader(0, 16, 0, 96, 7),
		withHeader(0, 16, 5, 0, 7),
		withHeader(0, 16, 5, 96, 65),
	} {
		f.publish(bloom.New(96, 7))
		f.do("SADD", label.Added(), "product:2")
		f.expect("product:1", Absent)
		f.do(damage...)
		f.expect("product:1", Unfiltered)
		if s := f.state(); s.Usable() || s.Reason == "" {
			t.Errorf("after %q: %+v", damage, s)
		}
	}
}

func TestAnErrorRefusesNothing(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7))
	f.expect("product:1", Absent)
	f.do("SET", label.Added(), "not a set")
	if got, err := f.reader.Test(t.Context(), "product:1"); err == nil || got[0] != Unfiltered {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAddedKeysPass(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7))
	keys := make([]string, 9000) // more than Lua can unpack at once
	for i := range keys {
		keys[i] = fmt.Sprint("product:", i)
	}
	testenv.Must(t, Add(t.Context(), f, label, keys...))
	f.expect("product:0", Maybe)
	f.expect("product:8999", Maybe)
	f.expect("product:9000", Absent)
	if got, want := f.state(), (State{Present: true, Sealed: true, Bytes: 40, M: 96, K: 7, Added: 9000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAddNeitherCreatesNorSealsTheSet(t *testing.T) {
	f := setUp(t)
	testenv.Must(t, Add(t.Context(), f, label, "product:1"))
	if n := f.DBSize(t.Context()).Val(); n != 0 {
		t.Errorf("Add left %d keys where no filter is kept", n)
	}
	f.do("SADD", label.Added(), "a build's token")
	testenv.Must(t, Add(t.Context(), f, label, ""))
	if s := f.state(); s.Sealed || s.Added != 1 {
		t.Errorf("after adding the empty key: %+v", s)
	}
}

func TestASetThatNobodyEmptiesIsDropped(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7))
	const fill = "for i = ARGV[1] + 0, ARGV[2] + 0 do redis.call('SADD', KEYS[1], i) end return 0"
	for from := 0; from < maxAdded; from += 20_000 {
		f.do("EVAL", fill, 1, label.Added(), max(from, 2), from+19_999)
	}
	testenv.Must(t, Add(t.Context(), f, label, "product:1"))
	f.expect("product:3", Absent)
	testenv.Must(t, Add(t.Context(), f, label, "product:2"))
	f.expect("product:3", Unfiltered)
}

func TestAKeyThatAFullRedisCannotTakeIsNotRefused(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7))
	f.do("CONFIG", "SET", "maxmemory", 1)
	testenv.Must(t, Add(t.Context(), f, label, "product:1"))
	f.do("CONFIG", "SET", "maxmemory", 0)
	f.expect("product:1", Unfiltered)
}

func TestAFullRedisStillFilters(t *testing.T) {
	f := setUp(t)
	f.publish(bloom.New(96, 7))
	f.do("CONFIG", "SET", "maxmemory", 1)
	f.expect("product:1", Absent)
	if s := f.state(); !s.Usable() {
		t.Errorf("got %+v", s)
	}
}
