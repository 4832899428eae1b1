package config

import (
	"iter"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// section is one block. It remembers the names that were asked of it, so the code that reads a
// block is also its schema. A block that the file lacks is an empty section, which gives defaults.
type section struct {
	p       *parser
	path    string // "" for the file itself
	body    *hclsyntax.Body
	at      hcl.Pos
	present bool

	settings, blocks []string
}

func (p *parser) open(path string, body *hclsyntax.Body, at hcl.Pos) *section {
	s := &section{p: p, path: path, body: body, at: at, present: body != nil}
	if body == nil {
		s.body = &hclsyntax.Body{}
	}
	p.sections = append(p.sections, s)
	return s
}

func (s *section) pathOf(name string) string { return strings.TrimPrefix(s.path+"."+name, ".") }

func (s *section) fail(format string, args ...any) { s.p.report(s.at, s.path, format, args...) }

// all returns the blocks of one type.
func (s *section) all(name string) []*hclsyntax.Block {
	s.blocks = append(s.blocks, name)
	return slices.DeleteFunc(slices.Clone(s.body.Blocks), func(b *hclsyntax.Block) bool { return b.Type != name })
}

// hasBlock reports whether one is written, and does not count as reading it.
func (s *section) hasBlock(name string) bool {
	return slices.ContainsFunc(s.body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == name })
}

// block opens a block that has no label and stands once at most.
func (s *section) block(name string) *section {
	path, found := s.pathOf(name), s.all(name)
	if len(found) == 0 {
		return s.p.open(path, nil, s.at)
	}
	first := found[0]
	if len(first.Labels) > 0 {
		s.p.report(first.TypeRange.Start, path, "it takes no name; write %s { … }", name)
	}
	for _, b := range found[1:] {
		s.p.report(b.TypeRange.Start, path, "there is already such a block at line %d; merge the two", first.TypeRange.Start.Line)
	}
	return s.p.open(path, first.Body, first.TypeRange.Start)
}

// maxNamed bounds the blocks of one type that have names.
const maxNamed = 1000

// named opens each block of a type whose blocks need names of their own, like the example.
func (s *section) named(kind, example string) iter.Seq2[keyspace.Label, *section] {
	return func(yield func(keyspace.Label, *section) bool) {
		blocks, lines := s.all(kind), map[keyspace.Label]int{}
		if len(blocks) > maxNamed {
			s.p.report(blocks[maxNamed].TypeRange.Start, kind, "there are more than %d; split them among several daemons", maxNamed)
			return
		}
		for _, b := range blocks {
			name := strings.Join(b.Labels, " ")
			block := s.p.open(strings.TrimSuffix(kind+"."+name, "."), b.Body, b.TypeRange.Start)
			label, err := keyspace.ParseLabel(name)
			switch {
			case len(b.Labels) != 1:
				block.fail(`it needs one name; write it like %s %q { … }`, kind, example)
			case err != nil:
				block.fail("%s is not a valid name; %v", show(name), err)
			case lines[label] > 0:
				block.fail("the name is taken by the %s at line %d; rename one", kind, lines[label])
			default:
				lines[label] = block.at.Line
			}
			if !yield(label, block) {
				return
			}
		}
	}
}

// get evaluates a setting.
func (s *section) get(name string) *setting {
	s.settings = append(s.settings, name)
	v := &setting{p: s.p, path: s.pathOf(name), at: s.at}
	attr, ok := s.body.Attributes[name]
	if !ok {
		return v
	}
	v.at, v.expr = attr.NameRange.Start, attr.Expr
	if err := checkExpression(v.expr, 0); err != nil {
		s.p.report(v.at, v.path, "%v", err)
		v.failed = true
		return v
	}
	var diags hcl.Diagnostics
	v.value, diags = v.expr.Value(s.p.functions())
	for _, d := range diags {
		s.p.report(v.at, v.path, "%v", explainEvaluation(d))
		v.failed = true
	}
	if !v.failed && v.value.IsNull() {
		v.fail("null is not a value; give it one, or remove the line")
	}
	return v
}

// has reports whether a setting is written.
func (s *section) has(name string) bool { return s.body.Attributes[name] != nil }

// refuse reports those of some settings and blocks that are written.
func (s *section) refuse(settings, blocks []string, why problem.Problem) {
	for _, name := range settings {
		if v := s.get(name); v.ok() {
			v.fail("%v", why)
		}
	}
	for _, name := range blocks {
		for _, b := range s.all(name) {
			s.p.report(b.TypeRange.Start, s.pathOf(name), "%v", why)
		}
	}
}

func (s *section) reportUnknown() {
	for name, attr := range s.body.Attributes {
		switch at := attr.NameRange.Start; {
		case len(s.p.problems) >= maxProblems:
			return
		case slices.Contains(s.blocks, name):
			s.p.report(at, s.pathOf(name), "it is a block; write %s { … }, with no =", name)
		case !slices.Contains(s.settings, name):
			s.p.report(at, s.pathOf(name), "there is no such setting here; %s", s.cureUnknown(name))
		}
	}
	for _, b := range s.body.Blocks {
		switch at := b.TypeRange.Start; {
		case len(s.p.problems) >= maxProblems:
			return
		case slices.Contains(s.settings, b.Type):
			s.p.report(at, s.pathOf(b.Type), "it is a setting; write %s = …", b.Type)
		case !slices.Contains(s.blocks, b.Type):
			s.p.report(at, s.pathOf(b.Type), "there is no such block here; %s", s.cureUnknown(b.Type))
		}
	}
}

func (s *section) cureUnknown(name string) string {
	for _, inner := range s.p.sections {
		if strings.HasPrefix(inner.path, s.pathOf("")) && slices.Contains(inner.settings, name) {
			return "move it into a block that has it, such as " + inner.path
		}
	}
	return suggest(name, slices.Concat(s.settings, s.blocks))
}
