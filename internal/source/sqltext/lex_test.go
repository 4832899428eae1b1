package sqltext

import (
	"strings"
	"testing"
)

// outline writes tokens with | between them, and a Group in brackets.
func outline(ts Tokens) string {
	var texts []string
	for _, t := range ts {
		text := t.Unquoted()
		if t.Kind == Group {
			text = "[" + outline(t.Inner) + "]"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "|")
}

func TestQuotesAndCommentsHideWhatTheyHold(t *testing.T) {
	for sql, want := range map[string]string{
		"a.名称<=>$1>=@b":                      "a|.|名称|<=>|$1|>=|@|b",
		"<cache>(f(1), 2) a<b":               "<cache>|[f|[1]|,|2]|a|<|b",
		"a -- (\nb # '\n/* ` */ c--1 --":     "a|b|c|-|-|1",
		"/*+ h */ a /*!50000 b */":           "a",
		"`a``(\\` 'it''s' '\\')' \"#\\\"b\"": "a`(\\|it's|\\')|#\\\"b",
		"a 'b (c)":                           "a|'b (c)",
		"a) (b":                              "a|)",
		"\xe9t\xe9":                          "\xe9|t|\xe9",
	} {
		if got := outline(Nest(sql, FromUser)); got != want {
			t.Errorf("%q: got %q, want %q", sql, got, want)
		}
	}
}

func TestANameFromTheServerMayEndInABackslash(t *testing.T) {
	if got := outline(Nest(`"a\", "b"`, FromServer)); got != `a\|,|b` {
		t.Errorf("got %q", got)
	}
}

func TestOnlyVersionCommentsAreOpened(t *testing.T) {
	got := OpenVersionComments("/*!40000a*/'/*!b*/'/*M!c*//* d */")
	if want := " a '/*!b*/' c /* d */"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
