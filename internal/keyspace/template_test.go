package keyspace

import (
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func textOf(alphabet string, longest int) *rapid.Generator[string] {
	return rapid.StringOfN(rapid.SampledFrom([]rune(alphabet)), 0, longest, -1)
}

func drawTemplate(t *rapid.T, alphabet string, longest int) Template {
	pattern := textOf(alphabet, longest).Draw(t, "prefix")
	if pattern == "" || rapid.IntRange(0, 5).Draw(t, "kind") < 5 {
		pattern += idMark + textOf(alphabet, longest).Draw(t, "suffix")
	}
	integers := rapid.Bool().Draw(t, "integers") && strings.Contains(pattern, idMark)
	prefix, suffix, hasID := strings.Cut(pattern, idMark)
	return Template{prefix: prefix, suffix: suffix, single: !hasID, integers: integers}
}

func mustTemplate(t *testing.T, pattern string) Template {
	t.Helper()
	keys, err := ParseTemplate(pattern, false)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestIDsSurviveTheirKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := "k" + textOf("a:{}*é", 5).Draw(t, "prefix") + idMark + textOf("a:1", 5).Draw(t, "suffix")
		keys, err := ParseTemplate(pattern, false)
		if err != nil || keys.String() != pattern {
			t.Fatalf("%q reads as %q, %v", pattern, keys, err)
		}
		id := rapid.StringN(1, 20, -1).Draw(t, "id")
		key := keys.Key(id)
		if got, ok := keys.ID(key); !ok || got != id || string(keys.AppendKey(nil, []byte(id))) != key {
			t.Fatalf("%q gives %q, %v", key, got, ok)
		}
	})
}

func TestOverlapAgreesWithBruteForce(t *testing.T) {
	const alphabet = "a01-"
	ids := []string{""}
	for i := 0; len(ids[i]) < 5; i++ {
		for _, r := range alphabet {
			ids = append(ids, ids[i]+string(r))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		a := drawTemplate(t, alphabet, 2)
		for range 10 { // most pairs are plainly apart
			b := drawTemplate(t, alphabet, 2)
			shared := func(key string) bool {
				_, inA := a.ID(key)
				_, inB := b.ID(key)
				return inA && inB
			}
			if key, found := a.Overlap(b); found {
				if !shared(key) {
					t.Fatalf("%#v and %#v do not share %q", a, b, key)
				}
				continue
			}
			for _, id := range ids {
				if shared(a.Key(id)) {
					t.Fatalf("%#v and %#v share %q", a, b, a.Key(id))
				}
			}
		}
	})
}

// path.Match has the syntax of SCAN's patterns, for keys without a slash.
func TestGlobMatchesKeysUnderTheCommonPrefixOnly(t *testing.T) {
	text := textOf(`ab*?[]\^`, 4)
	rapid.Check(t, func(t *rapid.T) {
		common, key := text.Draw(t, "common"), text.Draw(t, "key")
		glob := Glob(common+"x"+text.Draw(t, "first"), common+"y")
		for _, key := range []string{key, common + key} {
			if got, err := path.Match(glob, key); err != nil || got != strings.HasPrefix(key, common) {
				t.Fatalf("%q on %q: %v, %v", glob, key, got, err)
			}
		}
	})
}

func TestAnIntegerHasOneSpelling(t *testing.T) {
	for want, ids := range map[bool][]string{
		true:  {"0", "7", "-7", "18446744073709551615", "-9223372036854775808"},
		false: {"", "-", "-0", "007", "+7", "7 ", "7abc", "1_0", "7:updating", "18446744073709551616", "-9223372036854775809"},
	} {
		for _, id := range ids {
			if IsInteger(id) != want {
				t.Errorf("%q: want %v", id, want)
			}
		}
	}
}

func TestBadPatternsNameTheirFault(t *testing.T) {
	for pattern, want := range map[string]string{
		"": "empty", "a:<id>:<id>": "twice", "a:<id>\t": "white space", "a:{id}": "literally", "a:<ID>:<id>": "twice",
		"a:<x><y>": "nothing separates", "a:<p.id>": "plain column", "<a>:<b>": "own keys",
		"a:*": "literally", "<id>": "own keys", "stoker:a:<id>": "own keys", strings.Repeat("a", MaxKeyBytes+1): "longer",
	} {
		if _, err := ParseTemplate(pattern, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestLocksAreNamedAfterTheKeyOrTheID(t *testing.T) {
	for _, tc := range []struct{ keys, lock, want string }{ // no want: refused
		{"a:<id>:b", "<key>:updating", "a:7:b:updating"},
		{"a:<id>:b", "lock:<id>", "lock:7"},
		{"home", "reload:<key>:x", "reload:home:x"},
		{"home", "home-lock", "home-lock"},
		{"a:<id>", "lock", ""},
		{"a:<id>", "<key>", ""},
		{"a:<id>", "a:<id>", ""},
		{"a:<id>", "<key><id>", ""},
		{"home", "home", ""},
	} {
		keys, got := mustTemplate(t, tc.keys), ""
		if lock, err := ParseLockName(tc.lock, keys); err == nil {
			got = lock.Template(keys).Key("7")
		}
		if got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
	shops := mustTemplate(t, "cache:shop:<id>")
	for preset, want := range map[string]string{"stoker": "cache:shop:7:updating", "cachedata": "reload:cache:shop:7", "hmdp": "lock:shop:7"} {
		if got := PresetLock(preset, shops).Template(shops).Key("7"); got != want {
			t.Errorf("%s: got %q, want %q", preset, got, want)
		}
	}
}
