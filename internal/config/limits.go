package config

import (
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/cache-stoker/stoker/internal/problem"
)

// These limits are far above any real configuration. They keep a file of any content quick to read.
const (
	maxDepth     = 100
	maxOperators = 10_000
	maxPieces    = 10_000
	maxMembers   = 1000
	maxProblems  = 100
	maxTextDepth = 8
	maxIncluded  = 8 << 20 // bytes, from all calls of env and file together
)

var (
	errOddNumber       = problem.New("a number is malformed, too long or too far from 1; write a plain one, and put text in double quotes")
	errIncludesTooMuch = problem.New("env and file return too much, more than %d MB in all; use fewer or smaller files", maxIncluded>>20)
)

// plainNumber is a number that is quick to read, and to write out in full.
var plainNumber = regexp.MustCompile(`^[+-]?[\d.]{1,100}([eE][+-]?\d{1,2})?$`)

// checkTokens guards HCL's parser, which recurses for each bracket and operator, and copies a text once
// for each of its pieces.
func checkTokens(text string) (hcl.Pos, error) {
	tokens, _ := hclsyntax.LexConfig([]byte(text), "", hcl.InitialPos) // the parser reports these too
	var depth, operators, pieces int
	for _, t := range tokens {
		switch t.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl: // which also nest when one follows another
			depth++
			operators++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot, hclsyntax.TokenAnd, hclsyntax.TokenOr,
			hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			operators++
		}
		if t.Type == hclsyntax.TokenStringLit || t.Type == hclsyntax.TokenQuotedLit {
			pieces++
		} else {
			pieces = 0
		}
		switch at := t.Range.Start; {
		case depth > maxDepth:
			return at, problem.New("brackets are nested more than %d deep; close them", maxDepth)
		case operators > maxOperators:
			return at, problem.New("the file has more than %d operators and lists; write plain values", maxOperators)
		case pieces > maxPieces:
			return at, problem.New(`a text has more than %d lines or pieces; read it with file("path")`, maxPieces)
		case t.Type == hclsyntax.TokenNumberLit && !plainNumber.Match(t.Bytes):
			return at, errOddNumber
		}
	}
	return hcl.Pos{}, nil
}
