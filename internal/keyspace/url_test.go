package keyspace

import (
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	anyBytes = rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 8), func(b []byte) string { return string(b) })

	// urlSyntax is text made of what means something in a URL.
	urlSyntax = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "1", "-", "x", ".", "..", "/", `\`, ";", "?", "#", "&", "=", "+", " ", "%", "%2F", "%2e", "@", ":", ",", "\r\n", "\x00", "é",
	}), 0, 4), func(pieces []string) string { return strings.Join(pieces, "") })
)

// drawURL returns a pattern that has <a> and <b>, in its path or its query, together or apart.
func drawURL(t *rapid.T) string {
	text := rapid.SampledFrom([]string{"", "/", "/p/", "-", ".", "x", ",", "%2C", "+", ".json", "/../", "?", "?q=", "&r=", "&", "="})
	marks := rapid.SampledFrom([][]string{{"<a>", "<b>"}, {"<b>", "<a>"}, {"<a>", "<b>", "<a>"}}).Draw(t, "marks")
	pattern := rapid.SampledFrom([]string{"http://127.0.0.1:8080/", "https://app.test/p/", "http://[::1]?q="}).Draw(t, "start")
	for _, mark := range marks {
		pattern += text.Draw(t, "text") + mark
	}
	return pattern + text.Draw(t, "end")
}

// served is an address as an app sees it, behind a server that decodes and cleans the path before it chooses a route.
type served struct {
	origin string
	names  []string // of the query
	fields []string // the path's segments, and then the query's values

	// bareSegments counts the segments where a backslash is a slash, and what follows a semicolon is dropped.
	bareSegments int
}

var pathParameter = regexp.MustCompile(`;[^/]*`)

func serve(t *rapid.T, address string) served {
	u, err := url.Parse(address)
	if err != nil || u.Fragment != "" || u.User != nil {
		t.Fatalf("%q is read as %#v, %v", address, u, err)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		t.Fatalf("%q: %v", address, err)
	}
	bare := pathParameter.ReplaceAllString(strings.ReplaceAll(u.Path, `\`, "/"), "")
	s := served{
		origin: u.Scheme + "://" + u.Host, names: slices.Sorted(maps.Keys(query)),
		fields:       strings.Split(path.Clean("/"+u.Path), "/"),
		bareSegments: len(strings.FieldsFunc(path.Clean("/"+bare), func(r rune) bool { return r == '/' })),
	}
	for _, name := range s.names {
		s.fields = append(s.fields, query[name]...)
	}
	return s
}

// routed returns what a route finds for A and B in the fields of a request. Routers differ in whether a
// variable takes as much as it can or as little, so the caller chooses.
func routed(route, request served, variable string) map[string][]string {
	found := map[string][]string{}
	for i, field := range route.fields {
		expr := strings.NewReplacer("A", "(?P<A>"+variable+")", "B", "(?P<B>"+variable+")").Replace(regexp.QuoteMeta(field))
		matcher := regexp.MustCompile("(?s)^" + expr + "$")
		for group, text := range matcher.FindStringSubmatch(request.fields[i]) {
			if name := matcher.SubexpNames()[group]; name != "" && !slices.Contains(found[name], text) {
				found[name] = append(found[name], text)
			}
		}
	}
	return found
}

func TestPartsReachTheirRouteExactlyOrNotAtAll(t *testing.T) {
	keys := mustTemplate(t, "k:<a>:<b>")
	part := rapid.OneOf(urlSyntax, anyBytes, filledText("a1-x.,", 3))
	var sent int
	rapid.Check(t, func(t *rapid.T) {
		pattern := drawURL(t)
		u, err := ParseURL(pattern, keys)
		if err != nil {
			return
		}
		if _, ok := u.Of([]string{"7", "tea"}); !ok {
			t.Fatalf("%s refuses ordinary parts", pattern)
		}
		route := serve(t, strings.NewReplacer("<a>", "A", "<b>", "B").Replace(pattern))
		for range 20 {
			parts := []string{part.Draw(t, "a"), part.Draw(t, "b")}
			address, ok := u.Of(parts)
			if !ok {
				continue
			}
			sent++
			request := serve(t, address)
			if request.origin != route.origin || !slices.Equal(request.names, route.names) ||
				len(request.fields) != len(route.fields) || request.bareSegments != route.bareSegments {
				t.Fatalf("%s: %q leave the route, with %s", pattern, parts, address)
			}
			for _, variable := range []string{".*", ".*?"} {
				if found := routed(route, request, variable); !slices.Equal(found["A"], parts[:1]) || !slices.Equal(found["B"], parts[1:]) {
					t.Fatalf("%s: %q arrive as %q, from %s", pattern, parts, found, address)
				}
			}
		}
	})
	if sent == 0 {
		t.Error("every address was refused")
	}
}

func TestAnyBytesCanBeAValueOfTheQuery(t *testing.T) {
	u, err := ParseURL("http://app.test/page?id=<id>&v=2", mustTemplate(t, "k:<id>"))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.OneOf(urlSyntax, anyBytes).Draw(t, "id")
		address, ok := u.Of([]string{id})
		if !ok || !slices.Equal(serve(t, address).fields, []string{"", "page", id, "2"}) {
			t.Fatalf("got %q, %v", address, ok)
		}
	})
}

func TestAddressesOfParts(t *testing.T) {
	for _, tc := range []struct{ pattern, a, b, want string }{ // no want: refused
		{"/<a>/<b>", "a b+c", "é?#%", "/a%20b%2Bc/%C3%A9%3F%23%25"},
		{"/<B>/<A>/", "1", "2", "/2/1/"},
		{"/<a>/<b>", "...", ".a-b", "/.../.a-b"},
		{"/<a>?b=<b>", "1", "../&", "/1?b=..%2F%26"},
		{"/<a>-<b>.json", "1.5", "2", "/1.5-2.json"},
		{"/<a>/<b>", "1", "..", ""},
		{"/<a>/<b>", "..;x", "2", ""},
		{"/<a>/<b>", "1/2", "3", ""},
		{"/<a>/<b>", `1\2`, "3", ""},
		{"/<a>-<b>", "1-2", "3", ""},
		{"/<a>-<b>", "1", "2-3", ""},
		{"/?q=<a>+<b>", "1 2", "3", ""},
	} {
		u, err := ParseURL("http://app.test"+tc.pattern, mustTemplate(t, "k:<a>:<b>"))
		got, ok := u.Of([]string{tc.a, tc.b})
		if err != nil || ok != (tc.want != "") || strings.TrimPrefix(got, "http://app.test") != tc.want {
			t.Errorf("%+v: got %q, %v, %v", tc, got, ok, err)
		}
	}
}

func TestBadURLsNameTheirFaultAndNoSecret(t *testing.T) {
	for pattern, want := range map[string]string{
		"":                               "not an http",
		"/secret/<a>/<b>":                "not an http",
		"app.test:8080/<a>/<b>":          "not an http",
		"ftp://app.test/<a>/<b>":         "not an http",
		"http:///<a>/<b>":                "not an http",
		"http<a>://app.test/<b>":         "not an http",
		"http://app.test/%secret/<a><b>": "not an http",
		"http://me:secret@app.test/<a>":  "user or a password",
		"http://<a>@app.test/<b>":        "user or a password",
		"http://app.test/<a> <b>":        "white space",
		"http://app.test/<a>/<b>#secret": "a #",
		"http://app.test/<a>/<b":         "angle bracket",
		"http://<a>.app.test/<b>":        "in its host",
		"http://app.test<a>/<b>":         "in its host",
		"http://app.test:<a>/<b>":        "in its host",
		"http://app.test/<a>/<c>?secret": "<c> is no part",
		"http://app.test/<a>?secret":     "lacks <b>",
		"http://app.test/secret":         "lacks <a>",
		"http://app.test/<a>/%2<b>":      "complete the %",
		"http://app.test/<a>?q=%<b>":     "complete the %",
		"http://app.test/<a>?<b>":        "a name in its query",
		"http://app.test/<a>?q=1&r<b>=1": "a name in its query",
		"http://app.test/<a><b>":         "nothing separates",
		"http://app.test/?q=<a><b>":      "nothing separates",
		"http://app.test/<a>/../<b>":     "a segment . or ..",
		"http://app.test/<a>/<b>/%2e%2e": "a segment . or ..",
	} {
		_, err := ParseURL(pattern, mustTemplate(t, "k:<a>:<b>"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", pattern, err, want)
		}
	}
}
