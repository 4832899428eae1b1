package bloomsync

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func productsIn(parts int) string {
	return strings.NewReplacer("bloom { ", fmt.Sprintf("bloom {\nparts = %d\n", parts), " }", "\n}").Replace(products(everyProduct, exact))
}

// inParts has the products 1 to 200, and their filter in 16 parts.
func inParts(t *testing.T, topology redisconn.Topology) *fixture {
	f := setUpOn(t, topology, productsIn(16), 200)
	f.rebuild()
	return f
}

func onOneNodeAndACluster(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	for _, topology := range []redisconn.Topology{redisconn.Standalone, redisconn.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			test(inParts(t, topology))
		})
	}
}

func (f *fixture) layout() filter.Layout {
	f.t.Helper()
	l, err := filter.LoadLayout(f.t.Context(), f.App, f.ks.Label)
	testenv.Must(f.t, err)
	return l
}

func (f *fixture) partOf(id int) string {
	l := f.layout()
	part, _ := l.Locate([]byte(fmt.Sprint("product:", id)))
	return l.Key(f.ks.Label, part)
}

// expectOnlyLiveParts searches every primary for parts that the manifest does not name.
func (f *fixture) expectOnlyLiveParts() {
	f.t.Helper()
	var got, want []string
	for _, sh := range f.Store.Shards() {
		got = append(got, f.Store.Node(sh.Addr).Keys(f.t.Context(), "stoker:{product:*").Val()...)
	}
	if l := f.layout(); l.Parts > 1 {
		want = l.Keys(f.ks.Label)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		f.t.Fatalf("Redis has the parts %q, want %q", got, want)
	}
}

// releasedRefuses reads the filter as the first release's key format says, which knows of no parts.
// It makes only the checks that the laxest such reader does.
func (f *fixture) releasedRefuses(id int) bool {
	f.t.Helper()
	ctx, key := f.t.Context(), fmt.Sprint("product:", id)
	set, err := f.App.SMIsMember(ctx, "stoker:{product}:bloom:added", "", key).Result()
	testenv.Must(f.t, err)
	header, err := f.App.BitFieldRO(ctx, "stoker:{product}:bloom", "i64", 0, "i64", 64).Result()
	testenv.Must(f.t, err)
	m, k := header[0], header[1]
	if !set[0] || set[1] || m <= 0 || k <= 0 {
		return false
	}
	return slices.ContainsFunc(bloom.Locations([]byte(key), uint(k)), func(location uint64) bool {
		return f.App.GetBit(ctx, "stoker:{product}:bloom", int64(192+((location%uint64(m))^63))).Val() == 0
	})
}

func TestEachPartIsTheLibrarysFilterOfItsKeys(t *testing.T) {
	onOneNodeAndACluster(t, func(f *fixture) {
		l := f.layout()
		want := map[string]*bloom.BloomFilter{}
		shards := map[redisconn.Shard]bool{}
		for _, key := range l.Keys(f.ks.Label) {
			want[key], shards[f.Store.ShardOf(key)] = bloom.New(uint(l.M), uint(l.K)), true
		}
		for _, id := range span(1, 200) {
			want[f.partOf(id)].AddString(fmt.Sprint("product:", id))
		}
		for key, bits := range want {
			var written bytes.Buffer
			_, err := bits.WriteTo(&written)
			if err != nil || bits.BitSet().None() || f.App.Get(f.t.Context(), key).Val() != written.String() {
				f.t.Errorf("%s is empty, or not what the library writes (%v)", key, err)
			}
		}
		if len(shards) != len(f.Store.Shards()) {
			f.t.Errorf("the parts are on %d shards", len(shards))
		}
		if s := f.state(); !s.Usable() || s.Parts != 16 || s.Bytes != 16*l.PartBytes() || s.IDs != 200 {
			f.t.Errorf("got %+v", s)
		}
	})
}

func TestReadersOldAndNewOutliveChangesOfParts(t *testing.T) {
	onOneNodeAndACluster(t, func(f *fixture) {
		ctx, ids := f.t.Context(), span(1, 200)
		reader := filter.NewReader(f.App, f.ks.Label)
		check := func(parts int) {
			f.t.Helper()
			f.tendBeside(current)
			answers, err := reader.Test(ctx, keysOf(append([]int{9999}, ids...))...)
			if err != nil || answers[0] != filter.Absent || slices.ContainsFunc(answers[1:], func(a filter.Answer) bool { return a != filter.Maybe }) {
				f.t.Fatalf("in %d parts: %v (%v)", parts, answers, err)
			}
			if slices.ContainsFunc(ids[190:], f.releasedRefuses) || f.releasedRefuses(9999) != (parts == 1) {
				f.t.Fatalf("in %d parts, a released reader is misled", parts)
			}
		}
		check(16)
		for i, parts := range []int{16, 4, 1, 16, 1, 3} {
			// A released app announces a row, which the build then takes out of the set.
			f.insert(-1 - i)
			f.do("SADD", "stoker:{product}:bloom:added", fmt.Sprint("product:", -1-i))
			ids = append(ids, -1-i)
			check(f.layout().Parts)
			f.Configure(productsIn(parts))
			f.restart()
			f.rebuild()
			check(parts)
			f.expectOnlyLiveParts()
		}
	})
}

func TestPartsThatAnOlderDaemonLeavesBehindAreNotRead(t *testing.T) {
	t.Parallel()
	f := inParts(t, redisconn.Standalone)
	reader := filter.NewReader(f.App, f.ks.Label)
	_, err := reader.Test(t.Context(), "product:1")
	testenv.Must(t, err)
	bits := bloom.New(9600, 7).AddString("product:201")
	f.do("SET", f.ks.Label.Bloom(), bits)
	answers, err := reader.Test(t.Context(), "product:201", "product:202")
	if err != nil || !slices.Equal(answers, []filter.Answer{filter.Maybe, filter.Unlikely}) {
		t.Errorf("got %v (%v)", answers, err)
	}
}

func TestTheSealAndTheManifestDecideForEveryPart(t *testing.T) {
	onOneNodeAndACluster(t, func(f *fixture) {
		ctx, bogus := f.t.Context(), span(1000, 1100)
		f.insert(201)
		f.tend("")
		testenv.Must(f.t, f.Add(ctx, []string{"1", "-5"}))
		f.expect(filter.Maybe, 201, -5)
		f.expect(filter.Unlikely, bogus...)
		if s := f.state(); s.Added != 2 {
			f.t.Errorf("got %+v", s)
		}

		f.tendBeside(current)
		testenv.Must(f.t, f.KeepParts(ctx))
		f.Leave(ctx)
		f.expect(filter.Unlikely, bogus...)
		if ttl := f.App.PTTL(ctx, f.partOf(1)).Val(); ttl < 50*time.Minute {
			f.t.Errorf("an unsure filter's part has %v to live", ttl)
		}
		f.tendBeside(current)
		f.expect(filter.Absent, bogus...)
		testenv.Must(f.t, f.KeepParts(ctx))
		if ttl := f.App.PTTL(ctx, f.partOf(1)).Val(); ttl <= f.life() || ttl > shortLife+stagingTTL {
			f.t.Errorf("a part has %v to live, and its manifest %v", ttl, f.life())
		}

		f.do("PEXPIRE", f.ks.Label.Bloom(), 0)
		f.expect(filter.Unfiltered, bogus...)
	})
}

func TestALostPartRefusesNothingAndIsRebuilt(t *testing.T) {
	onOneNodeAndACluster(t, func(f *fixture) {
		old := f.layout()
		f.do("DEL", f.partOf(1))
		f.expect(filter.Unfiltered, 1)
		testenv.Must(f.t, f.KeepParts(f.t.Context()))
		f.expectOnlyLiveParts()
		f.tend("bitmap was lost")
		f.rebuild()

		// A keeper that was slow does not take the old loss for the new filter's.
		testenv.Must(f.t, f.mayUnseal(f.t.Context(), "drop", old.Manifest(), "late"))
		f.expect(filter.Maybe, span(1, 200)...)
		f.expect(filter.Unlikely, 201)
	})
}

func TestABuildThatLostItsLeaseLeavesTheLivePartsAlone(t *testing.T) {
	onOneNodeAndACluster(t, func(f *fixture) {
		before, l := f.layout(), f.lease()
		defer l.Release()
		f.afterWalk(func(int) { f.do("SET", l.Key, "another") })
		_, err := f.Rebuild(f.t.Context(), l)
		if !errors.Is(err, lease.ErrLost) || f.layout() != before {
			f.t.Errorf("got %v, and %+v in place of %+v", err, f.layout(), before)
		}
		f.expectOnlyLiveParts()
		f.expect(filter.Unlikely, 201)
	})
}

// A replica may be promoted after any command, so at no moment may a part's name hold less than all of it.
func TestAPartIsWholeOrMissingThroughoutItsUpload(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, productsIn(2), 0)
	maps, err := newBitmaps(filter.Layout{M: 8 * 3 * chunkBytes, K: 7, Parts: 2})
	testenv.Must(t, err)
	defer maps.free()
	d, whole := f.newDraft(nil), 0
	f.Store.Client.AddHook(testenv.Hook{Command: func(_ context.Context, _ []redis.Cmder, send func() error) error {
		switch size := f.App.StrLen(t.Context(), d.parts.Key(f.ks.Label, 0)).Val(); size {
		case 0:
		case maps.PartBytes():
			whole++
			f.do("DEL", d.parts.Key(f.ks.Label, 0)) // as eviction might, while the second is on its way
		default:
			t.Errorf("the part has %d of its %d bytes", size, maps.PartBytes())
		}
		return send()
	}})
	err = d.uploadParts(t.Context(), maps)
	if !errors.Is(err, errDisturbed) || whole != 1 {
		t.Errorf("got %v, with the part seen %d times", err, whole)
	}
}

func TestAShardThatIsDownCostsOnlyTheAnswersOfItsParts(t *testing.T) {
	t.Parallel()
	f := inParts(t, redisconn.Cluster)
	ctx, home := t.Context(), f.Store.ShardOf(f.ks.Label.Bloom())
	bogus := span(1000, 1100)
	away := bogus[slices.IndexFunc(bogus, func(id int) bool { return f.Store.ShardOf(f.partOf(id)) != home })]
	near := bogus[slices.IndexFunc(bogus, func(id int) bool { return f.Store.ShardOf(f.partOf(id)) == home })]
	dead := f.Store.ShardOf(f.partOf(away))
	for _, sh := range f.Store.Shards() {
		testenv.Must(t, f.Store.Node(sh.Addr).ConfigSet(ctx, "cluster-require-full-coverage", "no").Err())
	}
	reader := filter.NewReader(f.App, f.ks.Label)
	f.Nodes[slices.IndexFunc(f.Nodes, func(n *servers.Redis) bool { return n.Addr == dead.Addr })].Kill()

	answers, err := reader.Test(ctx, keysOf([]int{away, near})...)
	if err == nil || !slices.Equal(answers, []filter.Answer{filter.Unfiltered, filter.Unlikely}) {
		t.Errorf("got %v (%v)", answers, err)
	}
	reader.Down = func(key string) bool { return f.Store.ShardOf(key) == dead }
	answers, err = reader.Test(ctx, keysOf([]int{away, near})...)
	if err != nil || !slices.Equal(answers, []filter.Answer{filter.Unfiltered, filter.Unlikely}) {
		t.Errorf("going round the shard: %v (%v)", answers, err)
	}

	// New rows still reach the filter, and neither its keeper nor a build that fails takes it away.
	testenv.Must(t, f.Add(ctx, []string{fmt.Sprint(away), fmt.Sprint(near)}))
	f.expect(filter.Maybe, near)
	before := f.layout()
	_, err = f.tryRebuild()
	if err == nil || f.KeepParts(ctx) == nil || f.layout() != before {
		t.Errorf("the build gave %v, and left %+v", err, f.layout())
	}
}

func TestAClientThatPrefersReplicasReadsParts(t *testing.T) {
	t.Parallel()
	f := inParts(t, redisconn.Cluster)
	app := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{f.Nodes[0].Addr}, ReadOnly: true})
	defer app.Close()
	reader := filter.NewReader(app, f.ks.Label)
	testenv.Eventually(t, "any replicas to have the parts", func() bool {
		answers, err := reader.Test(t.Context(), keysOf(span(101, 300))...)
		testenv.Must(t, err)
		return slices.Equal(answers, append(slices.Repeat([]filter.Answer{filter.Maybe}, 100), slices.Repeat([]filter.Answer{filter.Unlikely}, 100)...))
	})
}

func TestADaemonKeepsAFilterInPartsAndFollowsItsSetting(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Cluster, productsIn(16), 10)
	daemon := f.Start("run")
	daemon.Await("bloom", "done", "16 parts")
	f.insert(11)
	f.await(filter.Maybe, 11)
	for command, want := range map[string]string{
		"status":                "in 16 parts for 10 ids",
		"check":                 "in 16 parts of",
		"bloom test product:12": "unlikely",
		"inspect product:11":    "maybe",
		"audit --json":          `"rejected": 0`,
	} {
		if out := f.Run(0, strings.Fields(command)...).Stdout.String(); !strings.Contains(out, want) {
			t.Errorf("%s does not say %q:\n%s", command, want, out)
		}
	}

	f.do("DEL", f.partOf(12))
	f.await(filter.Unlikely, 12)
	f.Configure(productsIn(4))
	daemon.Signal(syscall.SIGHUP)
	daemon.Await("bloom", "done", "4 parts")
	f.await(filter.Unlikely, 12)
	f.expect(filter.Maybe, span(1, 11)...)
	f.expectOnlyLiveParts()
}
