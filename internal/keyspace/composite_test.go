package keyspace

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The alphabets are small, so that parts often hold a separator or half of one.
const (
	anyLetters     = "a1:"
	integerLetters = "01-"
)

func filledText(alphabet string, longest int) *rapid.Generator[string] {
	return rapid.StringOfN(rapid.SampledFrom([]rune(alphabet)), 1, longest, -1)
}

// drawParted returns a template with least to most parts, which are named p0, p1 and so on.
func drawParted(t *rapid.T, alphabet string, least, most int, integers bool) Template {
	pattern := "k" + textOf(alphabet, 1).Draw(t, "prefix") + "<p0>"
	for i := range rapid.IntRange(least, most).Draw(t, "parts") - 1 {
		pattern += fmt.Sprintf("%s<p%d>", filledText(alphabet, 2).Draw(t, "separator"), i+1)
	}
	pattern += textOf(alphabet, 1).Draw(t, "suffix")
	keys, err := ParseTemplate(pattern, integers)
	if err != nil || keys.String() != pattern {
		t.Fatalf("%q reads as %q, %v", pattern, keys, err)
	}
	return keys
}

// allTexts returns every text of an alphabet up to some length, the empty one included.
func allTexts(alphabet string, longest int) []string {
	texts := []string{""}
	for i := 0; len(texts[i]) < longest; i++ {
		for _, r := range alphabet {
			texts = append(texts, texts[i]+string(r))
		}
	}
	return texts
}

// allLists returns every list of n of the texts.
func allLists(texts []string, n int) [][]string {
	if n == 0 {
		return [][]string{nil}
	}
	var lists [][]string
	for _, head := range allLists(texts, n-1) {
		for _, text := range texts {
			lists = append(lists, append(slices.Clip(head), text))
		}
	}
	return lists
}

func TestSplitUndoesJoin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := drawParted(t, anyLetters, 1, 4, false)
		text := rapid.OneOf(textOf(anyLetters, 3), anyBytes)
		parts := rapid.SliceOfN(text, len(keys.Parts()), len(keys.Parts())).Draw(t, "parts")
		id, ok := keys.Join(parts...)

		// A part is refused only if it is empty, or its separator begins inside it.
		want := !slices.Contains(parts, "")
		for i, separator := range keys.separators {
			want = want && strings.Index(parts[i]+separator, separator) == len(parts[i])
		}
		if ok != want {
			t.Fatalf("%s: Join(%q) reports %v", keys, parts, ok)
		}
		if !ok {
			return
		}
		inKey, claimed := keys.ID(keys.Key(id))
		again, whole := keys.Split(inKey)
		if !claimed || !whole || !slices.Equal(again, parts) {
			t.Fatalf("%s: %q came back as %q", keys, parts, again)
		}
	})
}

func TestJoinUndoesSplit(t *testing.T) {
	ids := allTexts(anyLetters, 6)
	rapid.Check(t, func(t *rapid.T) {
		keys := drawParted(t, anyLetters, 1, 3, false)
		for _, id := range ids {
			parts, whole := keys.Split(id)
			if _, claimed := keys.ID(keys.Key(id)); claimed != whole {
				t.Fatalf("%s: ID reports %v for %q, and Split %v", keys, claimed, id, whole)
			}
			if again, ok := keys.Join(parts...); ok != whole || whole && again != id {
				t.Fatalf("%s: %q came back as %q, %v", keys, id, again, ok)
			}
		}
	})
}

func TestNoTwoListsOfPartsHaveOneKey(t *testing.T) {
	lists := map[int][][]string{2: allLists(allTexts(anyLetters, 3), 2), 3: allLists(allTexts(anyLetters, 2), 3)}
	rapid.Check(t, func(t *rapid.T) {
		keys := drawParted(t, anyLetters, 2, 3, false)
		owners := map[string][]string{}
		for _, parts := range lists[len(keys.Parts())] {
			id, ok := keys.Join(parts...)
			if !ok {
				continue
			}
			if other, taken := owners[keys.Key(id)]; taken {
				t.Fatalf("%s: %q and %q have one key", keys, parts, other)
			}
			owners[keys.Key(id)] = parts
		}
		if len(owners) == 0 {
			t.Fatalf("%s takes no parts at all", keys)
		}
	})
}

func TestIntegerIDsHoldForEveryPart(t *testing.T) {
	ids := allTexts(integerLetters, 6)
	rapid.Check(t, func(t *rapid.T) {
		keys := drawParted(t, integerLetters, 1, 3, true)
		for _, id := range ids {
			parts, whole := keys.Split(id)
			want := whole && !slices.ContainsFunc(parts, func(part string) bool { return !IsInteger(part) })
			if _, claimed := keys.ID(keys.Key(id)); claimed != want {
				t.Fatalf("%s: ID reports %v for %q", keys, claimed, id)
			}
		}

		usual := drawParted(t, "a:", 2, 2, true)
		id, ok := usual.Join(fmt.Sprint(rapid.Int64().Draw(t, "signed")), fmt.Sprint(rapid.Uint64().Draw(t, "unsigned")))
		if _, claimed := usual.ID(usual.Key(id)); !ok || !claimed {
			t.Fatalf("%s does not claim %q", usual, id)
		}
	})
}

// Overlap rests on this, and would otherwise miss even two equal templates.
func TestATemplateClaimsItsExample(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := drawParted(t, anyLetters, 1, 4, rapid.Bool().Draw(t, "integers"))
		if _, claimed := keys.ID(keys.Example()); !claimed {
			t.Fatalf("%s does not claim %q", keys, keys.Example())
		}
	})
}

func TestALockIsNeverAnEntry(t *testing.T) {
	ids := allTexts(anyLetters, 5)
	rapid.Check(t, func(t *rapid.T) {
		k := &Keyspace{Keys: drawParted(t, "a:", 2, 3, rapid.Bool().Draw(t, "integers"))}
		mark := rapid.SampledFrom([]string{keyMark, idMark, k.Keys.marks()}).Draw(t, "mark")
		pattern := textOf("ka:", 2).Draw(t, "before") + mark + textOf(anyLetters, 2).Draw(t, "after")
		var err error
		k.Lock, err = ParseLockName(pattern, k.Keys)
		if err != nil {
			t.Skip(err)
		}
		for _, id := range ids {
			if _, isEntry := k.ID(k.Key(id)); !isEntry {
				continue
			}
			lock := k.Locks().Key(id)
			if want := strings.NewReplacer(keyMark, k.Key(id), mark, id).Replace(pattern); lock != want {
				t.Fatalf("%s with %s: the lock of %q is %q", k.Keys, pattern, id, lock)
			}
			if _, isEntry := k.ID(lock); isEntry {
				t.Fatalf("%s with %s: the lock %q is an entry", k.Keys, pattern, lock)
			}
		}
	})
}

func TestSeparatedKeyspacesShareNoKey(t *testing.T) {
	ids := allTexts("ab:1", 5)
	rapid.Check(t, func(t *rapid.T) {
		a := &Keyspace{Keys: drawParted(t, "ab:", 2, 2, rapid.Bool().Draw(t, "integers")), Lock: LockName{suffix: ":updating"}}
		b := &Keyspace{Keys: drawParted(t, "ab:", 1, 3, rapid.Bool().Draw(t, "integers")), Lock: a.Lock}
		if key, found := a.Keys.Overlap(b.Keys); found {
			_, inA := a.Keys.ID(key)
			_, inB := b.Keys.ID(key)
			if !inA || !inB {
				t.Fatalf("%s and %s do not share %q", a.Keys, b.Keys, key)
			}
			return
		}
		set := Set{a, b}
		set.Separate()
		for _, k := range set {
			if owner, _ := set.Owner(k.Keys.Example()); owner != k {
				t.Fatalf("%s and %s: the ordinary key %q has lost its owner", a.Keys, b.Keys, k.Keys.Example())
			}
			for _, id := range ids {
				_, inA := a.ID(k.Key(id))
				_, inB := b.ID(k.Key(id))
				if inA && inB {
					t.Fatalf("%s and %s both own %q", a.Keys, b.Keys, k.Key(id))
				}
			}
		}
	})
}

func TestSeparatedKeyspacesOwnNoLockOfEachOther(t *testing.T) {
	ids := allTexts("ab:1", 5)
	rapid.Check(t, func(t *rapid.T) {
		entries := &Keyspace{Keys: drawParted(t, "ab:", 1, 3, false), Lock: LockName{suffix: ":updating"}}
		locks := drawParted(t, "ab:", 2, 2, false)
		locked := &Keyspace{Keys: locks, Lock: LockName{prefix: locks.prefix, suffix: locks.suffix, byID: true}}
		locked.Keys.prefix = "other:"
		if _, found := locks.Overlap(entries.Keys); found {
			return // the configuration is refused
		}
		set := Set{entries, locked}
		set.Separate()
		for _, id := range ids {
			_, isEntry := locked.ID(locked.Key(id))
			if owner, _ := set.Owner(locked.Locks().Key(id)); isEntry && owner != nil {
				t.Fatalf("the lock %q of %s is an entry of %s", locked.Locks().Key(id), locked.Keys, owner.Keys)
			}
		}
	})
}
