package keyspace

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func mustParsePattern(t *testing.T, pattern string) Template {
	t.Helper()
	keys, err := ParsePattern(pattern, false)
	if err != nil {
		t.Fatalf("%s: %v", pattern, err)
	}
	return keys
}

func TestAStarIsAnyTextUnlessItIsEscaped(t *testing.T) {
	for _, tc := range []struct {
		pattern, key, id string
		fits             bool
	}{
		{"product:<id>:*", "product:7:en:large", "7", true},
		{"product:<id>:*", "product:7:", "7", true},
		{"product:<id>:*", "product:7", "", false},
		{"productList::*", "productList::SimpleKey [1,\n\xff]", "", true},
		{"productList::*", "productList:1", "", false},
		{"list.*:of:<id>", "list.a:b:of:9", "9", true},
		{"list.*:of:<id>", "listXa:of:9", "", false},
		{"t:<tenant>:*:sku:<sku>", "t:a:en:sku:red", "a:*:sku:red", true},
		{`perm:<id>:\*`, "perm:7:*", "7", true},
		{`perm:<id>:\*`, "perm:7:read", "", false},
		{`all:\*`, "all:*", "", true},
		{`a\*:*`, "a*:b", "", true},
		{`a\*:*`, "ab:b", "", false},
	} {
		if id, fits := mustParsePattern(t, tc.pattern).ID(tc.key); id != tc.id || fits != tc.fits {
			t.Errorf("%s reads %q as %q, %v", tc.pattern, tc.key, id, fits)
		}
	}
	for pattern, want := range map[string]string{
		"*": "every key", "*:<id>": "every key", "p:<id>*": "nothing separates", "p:*<id>": "nothing separates", "sto*": "own keys", "stoker:a:*": "own keys",
	} {
		if _, err := ParsePattern(pattern, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
}

// Ids and the free text may hold the pattern's own separators, so that a key can be read in several ways.
func TestEveryMemberIsFoundByItsStemAndNoOtherKeyIs(t *testing.T) {
	patterns := []string{"k:<a>:*", "k:*:<a>", "k:*:<a>:*", "k:<a>:<b>:*", "k:<a>:*:<b>", "k:*::<a>::x", "k:*", "k:*:x:*:<a>"}
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.SampledFrom(patterns).Draw(t, "pattern")
		keys, _ := ParsePattern(pattern, false)
		text := rapid.StringMatching(`[x1:]{1,4}`)
		parts := rapid.SliceOfN(text, len(keys.Parts()), len(keys.Parts())).Draw(t, "parts")
		id, ok := keys.Join(parts...)
		if !ok {
			return
		}
		name := keys.Key(id)
		key := "k:" + rapid.StringMatching(`[x1:]{0,9}`).Draw(t, "any")
		if rapid.Bool().Draw(t, "member") {
			key = strings.ReplaceAll(name, "*", rapid.StringMatching(`[x1:]{0,4}`).Draw(t, "free"))
		}
		want := regexp.MustCompile("^" + strings.ReplaceAll(name, "*", ".*") + "$").MatchString(key)
		_, fits := keys.ID(key)
		if found := fits && slices.Contains(keys.Stems(key), keys.Stem(id)) && keys.Members(id)(key); found != want {
			t.Fatalf("%s: %q is a member of %q: %v, want %v", pattern, key, name, found, want)
		}
	})
}

func TestTheMostSpecificPatternOwnsAKeyAndAnyThatFitsMayDeleteIt(t *testing.T) {
	var set Set
	for _, pattern := range []string{"p:*", "p:<id>", "p:<id>:*", "p:<id>:<lang>:text", "p:<id>:stock", "p:<id>:envelope", "p:top"} {
		set = append(set, &Keyspace{Label: Label(pattern), Keys: mustParsePattern(t, pattern), Lock: LockName{suffix: ":updating"}})
	}
	set.Named("p:<id>:stock").Shape = Value
	set.Named("p:<id>:envelope").Logical = true
	set.Separate()
	for key, want := range map[string]string{
		"p:7":          "p:<id> | p:* p:<id>",
		"p:top":        "p:top | p:* p:<id> p:top",
		"p:7:en":       "p:<id>:* | p:* p:<id> p:<id>:*",
		"p:7:en:text":  "p:<id>:<lang>:text | p:* p:<id> p:<id>:* p:<id>:<lang>:text",
		"p:7:stock":    "p:<id>:stock | p:<id>:stock",
		"p:7:envelope": "p:<id>:envelope | p:<id>:envelope",
		"p:7:updating": "|",
	} {
		var owners, deleters []string
		for _, k := range set {
			if _, owns := k.ID(key); owns {
				owners = append(owners, string(k.Label))
			}
			if k.Covers(key) {
				deleters = append(deleters, string(k.Label))
			}
		}
		if got := strings.Join(slices.Concat(owners, []string{"|"}, deleters), " "); got != want {
			t.Errorf("%s: got %s, want %s", key, got, want)
		}
	}
}
