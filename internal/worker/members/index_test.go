package members

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

func familyOf(t testing.TB, pattern string) *keyspace.Keyspace {
	keys, err := keyspace.ParsePattern(pattern, false)
	if err != nil {
		t.Fatal(err)
	}
	return &keyspace.Keyspace{Keys: keys}
}

// The app's writes, Redis's messages and the three steps of a verification come in any order.
func TestTheIndexLacksNoKeyThatWasHeardAndKeepsNoneThatIsGone(t *testing.T) {
	ks := familyOf(t, "k:*:<id>")
	rapid.Check(t, func(t *rapid.T) {
		x, exists := newIndex(1<<20), map[string]bool{}
		var messages []string
		var asked, absent []name
		hear := func(*rapid.T) {
			if len(messages) > 0 {
				x.heard(name{ks, messages[0]})
				messages = messages[1:]
			}
		}
		verify := func(*rapid.T) { // its next step
			switch {
			case asked != nil:
				asked, absent = nil, slices.DeleteFunc(asked, func(n name) bool { return exists[n.key] })
			case len(absent) > 0:
				x.drop(absent[0])
				absent = absent[1:]
			default:
				asked = x.toVerify(2)
			}
		}
		keys := []string{"k:a:1", "k:b:1", "k:a:b:1"}
		t.Repeat(map[string]func(*rapid.T){
			"write or delete": func(t *rapid.T) {
				key := rapid.SampledFrom(keys).Draw(t, "key")
				exists[key], messages = !exists[key], append(messages, key)
			},
			"hear": hear, "verify": verify,
			"": func(t *rapid.T) {
				found, _ := x.members(ks, "1", math.MaxInt)
				for _, key := range keys {
					if exists[key] && !slices.Contains(messages, key) && !slices.Contains(found, key) {
						t.Fatalf("%s is missing", key)
					}
				}
			},
		})
		for _, key := range keys {
			exists[key], messages = false, append(messages, key)
		}
		for len(messages) > 0 {
			hear(t)
		}
		for range 20 {
			verify(t)
		}
		if x.count(ks) != 0 || x.bytes != 0 || len(x.filed) != 0 {
			t.Fatalf("with no key left, the index has %d names and %d bytes", x.count(ks), x.bytes)
		}
	})
}

func TestASetAgreesWithAMap(t *testing.T) {
	var s set
	model, r := map[string]bool{}, rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		n := r.IntN(1000)
		name := strings.Repeat("\x00\x01", n/3) + []string{"", "a", "\xff"}[n%3]
		had := model[name]
		if s.has(name) != had || had && !s.remove(name) {
			t.Fatalf("the set should have a name of %d bytes: %v", len(name), had)
		}
		if had {
			delete(model, name)
		} else {
			s.add(name)
			model[name] = true
		}
	}
	if !slices.Equal(slices.Sorted(s.all()), slices.Sorted(maps.Keys(model))) || s.size != len(model) {
		t.Errorf("the set has %d names, want %d", s.size, len(model))
	}
}

func TestTheLimitIsAboutTheMemoryThatIsUsed(t *testing.T) {
	const limit = 8 << 20
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for _, pattern := range []string{"product:<id>:*", "product:*"} {
		ks, before, x := familyOf(t, pattern), heap(), newIndex(limit)
		for i := 0; !x.isFull(); i++ {
			x.add(name{ks, fmt.Sprintf("product:%d:en-GB:large", i)})
		}
		if used := heap() - before; used > 1.2*limit || used < 0.5*limit {
			t.Errorf("%s: %d names take %.1f MB", pattern, x.count(ks), used/(1<<20))
		}
		runtime.KeepAlive(x)
	}
}

func TestALargeFamilyIsSpreadOverSeconds(t *testing.T) {
	for members, want := range map[int]time.Duration{10_000: 2 * time.Second, 1_000_000: longestSpread} {
		synctest.Test(t, func(t *testing.T) {
			began, visited := time.Now(), 0
			err := spread(t.Context(), make([]string, members), func(part []string) error {
				if due := want * time.Duration(visited) / time.Duration(members); time.Since(began) != due {
					t.Fatalf("member %d of %d went after %s, want %s", visited, members, time.Since(began), due)
				}
				visited += len(part)
				return nil
			})
			if err != nil || visited != members {
				t.Errorf("%d of %d members were visited: %v", visited, members, err)
			}
		})
	}
}
