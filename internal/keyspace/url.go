package keyspace

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/problem"
)

// URL maps the parts of a key to an address. Whatever they hold, they change neither its host nor its route.
// Errors quote none of it, since its query may hold a token.
type URL struct {
	texts []string // before each mark, and after the last
	parts []int    // which of the key's parts each mark stands for
	stops []string // the characters that each mark's part must not have, lest it run into a neighbour

	private bool
}

// ParseURL reads a pattern such as "http://127.0.0.1:8080/page/<id>", which must have each part of the keys.
func ParseURL(pattern string, keys Template) (URL, error) {
	texts, names := cutAtMarks(pattern)
	u, literal := URL{texts: texts}, strings.Join(texts, "1")
	parsed, err := url.Parse(literal)
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return u, problem.New(`it is not an http or https URL; write it like "http://127.0.0.1:8080/page/<id>"`)
	case parsed.User != nil:
		return u, problem.New(`it has a user or a password; send those in headers, as in { Authorization = env("LOADER_TOKEN") }`)
	case strings.ContainsFunc(literal, func(r rune) bool { return r <= ' ' || strings.ContainsRune("#<>", r) }):
		return u, problem.New("it has white space, a # or a stray angle bracket; remove that, or write it with %%")
	case slices.ContainsFunc(strings.Split(parsed.Path, "/"), func(segment string) bool { return segment == "." || segment == ".." }):
		return u, problem.New("its path has a segment . or .., which servers remove; write the path without it")
	}
	u.private = parsed.Scheme == "https" || parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback()
	if _, afterScheme, _ := strings.Cut(texts[0], "://"); names != nil && !strings.ContainsAny(afterScheme, "/?") {
		return u, problem.New("<%s> stands in its host, so a key could send the headers anywhere; put it in the path or the query", names[0])
	}
	for i, name := range names {
		part := slices.IndexFunc(keys.names, func(n string) bool { return strings.EqualFold(n, name) })
		if part < 0 {
			return u, problem.New("<%s> is no part of the key; use those of %q", name, keys)
		}
		if at := strings.LastIndexByte(texts[i], '%'); at >= 0 && at > len(texts[i])-len("%00") {
			return u, problem.New("<%s> would complete the %% before it; write that as %%25", name)
		}
		if endsInQueryName(strings.Join(texts[:i+1], "1")) {
			return u, problem.New("<%s> is a name in its query, so a key could set any parameter; make it a value, as in ?%s=<%s>", name, name, name)
		}
		if i > 0 && texts[i] == "" {
			return u, problem.New("nothing separates <%s> from <%s>, so different keys could get one value; put a / between them", names[i-1], name)
		}
		u.parts = append(u.parts, part)
	}
	for part, name := range keys.names {
		if !slices.Contains(u.parts, part) {
			return u, problem.New("it lacks <%s>, so different keys would get one value; add it", name)
		}
	}
	u.stops = stopsOf(texts)
	return u, nil
}

func endsInQueryName(address string) bool {
	_, query, inQuery := strings.Cut(address, "?")
	pair := query[strings.LastIndexByte(query, '&')+1:]
	return inQuery && !strings.Contains(pair, "=")
}

// stopsOf returns, for each mark, the first character of each text between the marks of its path segment or query
// value. With "/<a>-<b>", an app cannot tell ("1-2", "3") from ("1", "2-3"), and routers differ in which they choose.
func stopsOf(texts []string) []string {
	stops := make([]string, len(texts)-1)
	first := 0 // the first mark of this segment or value
	for i := 1; i < len(stops); i++ {
		ends, unescape := "/?", url.PathUnescape
		if strings.Contains(strings.Join(texts[:i], ""), "?") {
			ends, unescape = "&", url.QueryUnescape
		}
		if strings.ContainsAny(texts[i], ends) {
			first = i
			continue
		}
		between, _ := unescape(texts[i]) // servers leave a bad escape as it is
		stop, _ := utf8.DecodeRuneInString(cmp.Or(between, texts[i]))
		shared := stops[first] + string(stop)
		for mark := first; mark <= i; mark++ {
			stops[mark] = shared
		}
	}
	return stops
}

// Private reports whether requests are encrypted, or stay on the machine.
func (u URL) Private() bool { return u.private }

// String returns the pattern, with the parts' numbers for their names. It may hold a token.
func (u URL) String() string { return fmt.Sprint(u.texts, u.parts) }

// Of returns the address for the parts of a key. It reports false if one could leave its path segment, or run
// into another. Escaping does not prevent that, since many servers decode %2F and %2E before they choose a route.
func (u URL) Of(parts []string) (string, bool) {
	address := u.texts[0]
	for i, n := range u.parts {
		part := parts[n]
		inPath := !strings.Contains(address, "?")
		if strings.ContainsAny(part, u.stops[i]) || inPath && (strings.ContainsAny(part, `/\`) || isDots(part)) {
			return "", false
		}
		address += strings.ReplaceAll(url.QueryEscape(part), "+", "%20") + u.texts[i+1]
	}
	return address, true
}

// isDots reports whether a part could make a segment "." or "..". Servlet containers drop what follows a semicolon.
func isDots(part string) bool {
	name, _, _ := strings.Cut(part, ";")
	return len(name) <= len("..") && strings.Trim(name, ".") == ""
}
