package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func numbered(n int, item func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(item(i))
	}
	return text.String()
}

func TestAFileThatWouldTakeTooMuchWorkIsRefused(t *testing.T) {
	t.Parallel()
	large := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(large, []byte(strings.Repeat("x", maxFileBytes)), 0o600); err != nil {
		t.Fatal(err)
	}
	repeat := strings.Repeat
	for name, tc := range map[string]struct{ value, want string }{
		"nested for":          {repeat("[for x in [0,1,2,3,4,5,6,7,8,9] : ", 9) + "x" + repeat("]", 9), "loops are not allowed"},
		"nested template for": {`"` + repeat("%{for x in [0,1,2,3,4,5,6,7,8,9]}", 9) + "x" + repeat("%{endfor}", 9) + `"`, "loops are not allowed"},
		"doubled text":        {repeat("[for x in ", 60) + `["x"]` + repeat(` : "${x}${x}"]`, 60), "loops are not allowed"},
		"doubled lists":       {repeat("[for x in ", 60) + `["x"]` + repeat(` : [x, x]]`, 60), "loops are not allowed"},
		"one file many times": {`"` + repeat(`${file("`+filepath.ToSlash(large)+`")}`, 2000) + `"`, "too much"},
		"text within text":    {repeat(`"a${`, 50) + `"x"` + repeat(`}"`, 50), "nested in other text"},
		"negated text":        {`-"1e600000000"`, "arithmetic"},
		"a loop as a key":     {`{ ([for x in [1] : x]) = 1 }`, "loops are not allowed"},
		"not":                 {repeat("!", 900_000) + "true", "operators"},
		"minus":               {repeat("-", 900_000) + "1", "operators"},
		"conditions":          {repeat("true?1:", 20_000) + "1", "operators"},
		"splats":              {"[]" + repeat("[*]", 20_000), "operators"},
		"template ifs":        {`"` + repeat("%{if true}", 20_000) + `"`, "operators"},
		"closed too early":    {repeat(")", 200) + "\nusername = " + repeat("(", 200), "nested"},
		"a long heredoc":      {"<<X\n" + repeat("x\n", 20_000) + "X", "pieces"},
		"a large exponent":    {`"a${1e-99999999}"`, "number"},
		"many digits":         {repeat("9", 500_000), "number"},
		"a product":           {`"a${` + repeat("1e-99*", 5000) + `1}"`, "arithmetic"},
		"text as a number":    {`"1e600000000" + 1`, "arithmetic"},
	} {
		if got := refusal(t, product("")+"redis {\npassword = "+tc.value+"\n}\n"); !strings.Contains(got, tc.want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %.300s, want one line with %q", name, got, tc.want)
		}
	}
}

func TestManyFaultsGiveAShortList(t *testing.T) {
	t.Parallel()
	for _, src := range []string{
		product(numbered(5000, func(i int) string { return fmt.Sprintf("a%d = 1\n", i) })),
		product("format {\nrow_members = {" + numbered(5000, func(i int) string { return fmt.Sprintf("a%d = 1\n", i) }) + "}\n}"),
		mysqlBlock + numbered(maxNamed, func(i int) string { return space(fmt.Sprint("k", i), "same:<id>", "") }),
	} {
		if lines := strings.Count(refusal(t, src), "\n"); lines > 100 {
			t.Errorf("got %d lines", lines)
		}
	}
}

func TestLargeAndComposedConfigurationsAreStillRead(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 800)
	for _, src := range []string{
		mysqlBlock + numbered(maxNamed, func(i int) string { return space(fmt.Sprint("k", i), fmt.Sprintf("k%d:<id>:%s", i, long), "") }),
		mysqlBlock + numbered(maxNamed, func(i int) string {
			return space(fmt.Sprint("k", i), "k:<id>:"+long[:i%800]+strings.Repeat("y", i/800), "integer_ids = true")
		}),
		product(`hotkey { max_keys = env("UNSET", 50) }`) + `redis { addresses = ["${env("UNSET", "redis-${env("UNSET", "1")}")}:6379"] }`,
	} {
		if _, err := Parse("c.hcl", []byte(src)); err != nil {
			t.Errorf("%.300s", err)
		}
	}
}
