package config

import (
	"net/textproto"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/zclconf/go-cty/cty"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// readLoader compares the URL with the keys only if those are the user's, and not a stand-in.
func readLoader(s *section, keys keyspace.Template, keysKnown bool) *keyspace.Loader {
	address, secure := s.get("url"), s.block("tls")
	l := &keyspace.Loader{
		Headers:              readHeaders(s.get("headers")),
		TLS:                  readTLS(secure),
		AppWrites:            either(s.get("writes"), false, "stoker", "app"),
		MaxConcurrency:       s.get("max_concurrency").integer(4, 1, 1000),
		MaxRequestsPerSecond: s.get("max_requests_per_second").number(50, 1, 1e5),
		Timeout:              readTimeout(s.get("timeout"), 5*time.Second),
	}
	if !s.present {
		return nil
	}
	pattern := strings.TrimSpace(address.required(`url = "http://127.0.0.1:8080/page/<id>"`).name(""))
	if strings.ContainsFunc(pattern, invisible) {
		address.fail("%v", errInvisible)
	}
	if !address.ok() || !keysKnown {
		return l
	}
	var err error
	l.URL, err = keyspace.ParseURL(pattern, keys)
	if err != nil {
		address.fail("%v", err)
	} else if secure.present && !strings.HasPrefix(strings.ToLower(pattern), "https:") {
		secure.fail("it applies only to an https URL; correct url, or remove this")
	}
	return l
}

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

// readHeaders shows no value, since each may be a secret.
func readHeaders(v *setting) map[string]string {
	const cure = `it must be names and text; write it like { Authorization = env("LOADER_TOKEN") }`
	if v.ok() && !v.value.Type().IsObjectType() {
		v.fail(cure)
	}
	if !v.ok() {
		return nil
	}
	headers := map[string]string{}
	for it := v.value.ElementIterator(); it.Next(); {
		key, value := it.Element()
		if value.IsNull() || value.Type() != cty.String {
			v.fail(cure)
			break
		}
		name, text := textproto.CanonicalMIMEHeaderKey(key.AsString()), strings.TrimSpace(value.AsString())
		_, repeated := headers[name]
		switch {
		case !headerName.MatchString(name):
			v.fail("a name has a colon, a space or another character that HTTP forbids; %s", cure)
		case repeated:
			v.reject(name, "it stands twice; keep one")
		case strings.ContainsFunc(text, unicode.IsControl):
			v.reject(name, "its value has a line break or another control character; remove that")
		}
		headers[name] = text
	}
	return headers
}

// readLoadedValues reads what a loader's responses are: JSON, or bytes that Stoker knows nothing of.
func readLoadedValues(s, format *section, k *keyspace.Keyspace) {
	s.refuse(rowSettings, nil, problem.New("the loader's response is the value, and the query only lists ids; remove this"))
	k.Shape = keyspace.Value
	k.Logical = s.get("mode").choice("ttl", "ttl", "logical") == "logical"
	isJSON := s.get("json")
	if isJSON.boolean(k.Logical) {
		return
	}
	if k.Logical {
		isJSON.fail(`an envelope holds the loader's response as JSON; remove this, or mode`)
	}
	f := &k.Format
	f.Storage, f.Text, f.MixedForms = codec.Opaque, true, false
	// The default marker would be an error to an app's own serializer.
	if !format.has("preset") && !format.has("null_marker") {
		f.NullMarker, f.NoNullMarker = "", true
	}
}

// refuseWrites reports what cannot work where only the app writes.
func refuseWrites(s *section) {
	const with = `with writes = "app", `
	s.refuse(rowSettings, nil, problem.New(with+"the app decides what a key holds; remove this"))
	s.refuse(writeSettings, []string{"busy"}, problem.New(with+"the app decides what a key holds and for how long; remove this"))
	s.refuse(nil, []string{"hotkey"}, problem.New(with+`no key can be refreshed before it expires, since the app fills only those that are missing; remove this, or use writes = "stoker"`))
	s.refuse(nil, []string{"audit"}, problem.New(with+`Stoker sees no value to compare an entry with; remove this, or use writes = "stoker"`))
}
