package config

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/cache-stoker/stoker/internal/problem"
)

const curlyQuotes = "“”„‘’"

var (
	assignment = regexp.MustCompile(`^\s*([a-z_]+)\s*=`)

	// HCL takes no white space after a heredoc's opening word, where nobody can see it.
	heredocStart = regexp.MustCompile(`(?m)(=[ \t]*<<-?\w+)[ \t]+$`)
)

// syntax parses the file. It returns nil when what was parsed is too broken to be worth checking.
func (p *parser) syntax(src []byte) *hclsyntax.Body {
	if len(src) > maxFileBytes {
		p.report(hcl.Pos{}, "", "%v", errTooLarge)
		return nil
	}
	text, err := decode(src)
	if err != nil {
		p.report(hcl.Pos{}, "", "%v", err)
		return nil
	}
	if strings.Contains(text, "\x00") {
		p.report(hcl.Pos{}, "", "the file has NUL bytes, as binary files and UTF-16 with no byte order mark do; save it as UTF-8 text")
		return nil
	}
	// Inside quotes HCL would accept these, and they would become part of a key or a query.
	if before, _, found := strings.Cut(text, "\x1b"); found {
		p.report(hcl.Pos{Line: strings.Count(before, "\n") + 1}, "syntax", "the line has a terminal's colour codes; remove them")
		return nil
	}
	text = heredocStart.ReplaceAllString(text, "$1")
	if at, err := checkTokens(text); err != nil {
		p.report(at, "syntax", "%v", err)
		return nil
	}
	file, diags := hclsyntax.ParseConfig([]byte(text), "", hcl.InitialPos)
	body, _ := file.Body.(*hclsyntax.Body)
	lines := strings.Split(text, "\n")
	reported := map[int]bool{}
	for _, d := range diags {
		at := hcl.InitialPos
		if d.Subject != nil {
			at = d.Subject.Start
		}
		if reported[at.Line] {
			continue
		}
		reported[at.Line] = true
		line := lines[min(at.Line, len(lines))-1]
		setting := "syntax"
		if m := assignment.FindStringSubmatch(line); m != nil {
			setting = m[1]
		}
		p.report(at, setting, "%v", explainSyntax(d, line))
		if d.Summary != "Attribute redefined" {
			body = nil
		}
		if d.Summary == "Invalid multi-line string" {
			break // from an open quote on, the parser takes strings for code and code for strings
		}
	}
	return body
}

// explainSyntax names the cause of a syntax error without quoting the line, which may hold a password.
func explainSyntax(d *hcl.Diagnostic, line string) problem.Problem {
	switch {
	case d.Summary == "Attribute redefined":
		return problem.New("it is set twice in this block; keep one")
	case d.Summary == "Invalid escape sequence":
		return problem.New(`a backslash in quotes starts an escape; write \\ for one, use / in a path, and put pasted SQL between <<-SQL and SQL`)
	case !utf8.ValidString(line):
		return problem.New("the line is not UTF-8; save the file as UTF-8")
	case strings.ContainsAny(line, curlyQuotes):
		return problem.New(`the line has curly quotes, as word processors write them; retype them as "`)
	case strings.ContainsFunc(line, invisible):
		return problem.New("the line has a non-breaking space or another invisible character, as text copied from a web page does; retype its spaces")
	case d.Summary == "Invalid multi-line string":
		return problem.New("a quote is not closed on this line; close it, or put text of several lines between <<-SQL and SQL")
	case d.Summary == "Unterminated template string":
		return problem.New("a quote or a heredoc above is never closed; end a heredoc with its word alone on a line")
	case d.Summary == "Invalid character" && strings.Contains(line, "'"):
		return problem.New(`text needs double quotes; write " for '`)
	case strings.Contains(line, "<<"):
		return problem.New("the heredoc does not start properly; end the line right after <<-SQL")
	case strings.Contains(line, "${") || strings.Contains(line, "%{"):
		return problem.New("${ and %%{ start a template, and this one is not valid; write $${ or %%%%{ for the characters themselves")
	case strings.Contains(d.Detail, `"`): // HCL puts quotes round whatever it takes from the source
		return problem.New(`%s; write one name = "value" a line, and blocks as name { … }`, strings.ToLower(d.Summary))
	default:
		return problem.New("%s; %s", strings.ToLower(d.Summary), strings.Join(strings.Fields(d.Detail), " "))
	}
}

func invisible(r rune) bool {
	return r > unicode.MaxASCII && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r))
}
