package loader

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/problem"
)

// A doubt is why the body of a 200 may be no value, in words that can follow "the app answers 200 with".
// An app that is down, or a proxy in front of it, often answers 200 all the same.
type doubt = problem.Problem

var (
	// These bodies are never values.
	emptyBody  = problem.New("an empty body; see that it is up, and have it answer 404 where there is no value")
	compressed = problem.New("a Content-Encoding that was not asked for; turn compression off for this route")
	notJSON    = problem.New("a body that is not JSON; see that it is up, or correct json and mode")

	// These may turn out to be values, once they are compared with another id's.
	otherKind = problem.New("another kind of value than the keyspace has; see that it is up and check loader.url, or delete the entries and reload Stoker if its serializer has changed")
	firstHTML = problem.New("HTML, and no other id has other HTML to show that it is a value; see that it is up, and check loader.url")
	samePage  = problem.New("the same HTML page for different ids; see that it is up, and check loader.url")
)

// Expect tells the loader which kinds of value are in the cache, by their names from codec.Encoding. They replace
// those that it has learnt, so that it follows an app that has changed its serializer. With none, it learns
// the kind from the next value.
func (l *Loader) Expect(encodings []string) {
	l.usual.mu.Lock()
	defer l.usual.mu.Unlock()
	l.usual.kinds = slices.Clone(encodings)
}

// usual is what a route's values have been like.
type usual struct {
	mu    sync.Mutex
	kinds []string // by their names from codec.Encoding

	lastID   string // the last id that got a whole HTML page
	lastPage uint64 // the hash of that page
	repeated uint64 // the hash of the last page that two ids in a row got
}

var pageSeed = maphash.MakeSeed()

// judge compares a value with those before it, and returns no doubt if it is like them.
func (u *usual) judge(id, value string) doubt {
	kind, page := codec.Encoding(value), isPage(value)
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case len(u.kinds) == 0 && (page || kind == "HTML"):
		return firstHTML
	case len(u.kinds) == 0:
		u.kinds = []string{kind}
	case slices.Contains(u.kinds, kind):
	case slices.Contains(u.kinds, "") && isBareText(value): // text that happens to be JSON, as a number is
	default:
		return otherKind
	}
	if !page {
		return doubt{}
	}
	hash := maphash.String(pageSeed, value)
	if hash == u.lastPage && id != u.lastID {
		u.repeated = hash
	}
	u.lastID, u.lastPage = id, hash
	if hash == u.repeated {
		return samePage
	}
	return doubt{}
}

// learn adds a value's kind to the usual ones.
func (u *usual) learn(value string) {
	kind := codec.Encoding(value)
	u.mu.Lock()
	defer u.mu.Unlock()
	if !slices.Contains(u.kinds, kind) {
		u.kinds = append(u.kinds, kind)
	}
}

var pageStart = regexp.MustCompile(`(?is)^\x{FEFF}?\s*(?:<[!?].*?>\s*)*<(?:!doctype html|html|head|body|title)[\s>]`)

// isPage reports whether a value is a whole HTML document, rather than a fragment.
func isPage(value string) bool { return pageStart.MatchString(value[:min(len(value), 1024)]) }

// isBareText reports whether a value is text with no structure.
func isBareText(value string) bool {
	switch codec.Encoding(value) {
	case "":
		return utf8.ValidString(value)
	case "JSON":
		return !strings.ContainsAny(strings.TrimSpace(value)[:1], "{[")
	default:
		return false
	}
}

// mayMix reports whether one keyspace could well hold both a value of a new kind and a usual one. Text among
// serialized values is more likely an error message.
func mayMix(value, usual string) bool {
	if isPage(value) {
		return false
	}
	onlyLargeOnesAreCompressed := strings.HasPrefix(codec.Encoding(usual), "compressed")
	return !utf8.ValidString(value) || isBareText(usual) || onlyLargeOnesAreCompressed
}

// dependsOnID takes two answers for one id, and one for another id from between them. It reports whether the
// other id's differs in more than what changes with each request, such as a time or a request's number.
func dependsOnID(first, again, other string) bool {
	a, b, c := words(first), words(again), words(other)
	if len(a) != len(c) && len(b) != len(c) {
		return true
	}
	for i := range min(len(a), len(b), len(c)) {
		if a[i] == b[i] && a[i] != c[i] {
			return true
		}
	}
	return false
}

func words(html string) []string {
	return strings.FieldsFunc(html, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`<>"'`, r) })
}
