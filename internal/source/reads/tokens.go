package reads

import "github.com/cache-stoker/stoker/internal/source/sqltext"

type tokens = sqltext.Tokens

// bare strips parentheses, and the server's marks, from around an expression.
func bare(ts tokens) tokens {
	for {
		switch {
		case len(ts) == 1 && ts[0].Kind == sqltext.Group:
			ts = ts[0].Inner
		case len(ts) == 2 && ts[0].Is("<cache>"):
			ts = ts[1:]
		default:
			return ts
		}
	}
}

// cutPath reads a name like `a`.`b` from the start, and returns what follows it.
func cutPath(ts tokens) (parts []string, rest tokens) {
	for ts.At(0).Kind == sqltext.Name {
		parts, ts = append(parts, ts[0].Unquoted()), ts[1:]
		if !ts.At(0).Is(".") {
			break
		}
		ts = ts[1:]
	}
	return parts, ts
}

// quotedNames returns the names that a list has in quotes.
func quotedNames(ts tokens) (names []string) {
	for _, t := range ts {
		if t.Kind == sqltext.Name {
			names = append(names, t.Unquoted())
		}
	}
	return names
}

func isQuery(ts tokens) bool {
	first := ts.At(0)
	if first.Kind != sqltext.Group {
		return first.Is("select", "with", "values")
	}
	continuesAsQuery := len(ts) == 1 || ts[1].Is("union", "intersect", "except", "order", "limit")
	return continuesAsQuery && isQuery(first.Inner)
}
