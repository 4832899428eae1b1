package infer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// votes counts evidence.
type votes[T ~string] map[T]int

// ranking lists what got votes, the most first.
func (v votes[T]) ranking() []T {
	return slices.SortedFunc(maps.Keys(v), func(a, b T) int { return cmp.Or(v[b]-v[a], cmp.Compare(a, b)) })
}

// winner returns what got the most votes; "" if nothing got any.
func (v votes[T]) winner() T { return first(v.ranking()) }

// first returns the first of some names; "" if there are none.
func first[T ~string](names []T) T { return cmp.Or(head(names, 1)...) }

// most reports whether more than half of the items pass a test.
func most[T any](items []T, passes func(T) bool) bool {
	return 2*len(only(items, passes)) > len(items)
}

// only returns the items that pass a test.
func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// each returns what a function makes of each item.
func each[T, R any](items []T, convert func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// head returns the first n items, or all if there are fewer.
func head[T any](items []T, n int) []T { return items[:min(len(items), n)] }

// names lists some names for a message.
func names[T ~string](all []T) string {
	quoted := each(head(all, 10), func(name T) string { return fmt.Sprintf("%.64q", name) })
	if len(quoted) < len(all) {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}

// without returns the items that are not among some others.
func without(items, others []string) []string {
	return only(items, func(item string) bool { return !slices.Contains(others, item) })
}

// distinct returns each of some names once, sorted.
func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// count returns 1 for true, and 0 for false.
func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// spaced returns n items at even steps, or all if there are no more.
func spaced[T any](items []T, n int) []T {
	chosen := make([]T, min(n, len(items)))
	for i := range chosen {
		chosen[i] = items[i*len(items)/len(chosen)]
	}
	return chosen
}
