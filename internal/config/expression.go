package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/cache-stoker/stoker/internal/problem"
)

var (
	errComputed = problem.New(`arithmetic, indexes and loops are not allowed; ` +
		`write a plain value, env("NAME") or file("path"), and put text in double quotes`)
	errTextTooDeep = problem.New("text is nested in other text more than %d deep; write it as one text", maxTextDepth)
)

// checkExpression allows only literals, lists, objects, templates, calls and choices among those. None of them can use a value twice, so a
// setting is no larger than its source and what env and file return. HCL has no limit of its own, and a few nested
// `for` would fill any memory. textDepth is the number of templates around expr, each of which copies its text.
func checkExpression(expr hcl.Expression, textDepth int) error {
	var parts []hclsyntax.Expression
	switch e := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
	case *hclsyntax.ScopeTraversalExpr: // a bare word, which is an object's key or else fails when it is evaluated
	case *hclsyntax.UnaryOpExpr:
		if _, literal := e.Val.(*hclsyntax.LiteralValueExpr); !literal || e.Op != hclsyntax.OpNegate {
			return errComputed
		}
	case *hclsyntax.BinaryOpExpr:
		if !slices.Contains([]*hclsyntax.Operation{hclsyntax.OpEqual, hclsyntax.OpNotEqual, hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr}, e.Op) {
			return errComputed
		}
		parts = append(parts, e.LHS, e.RHS)
	case *hclsyntax.ConditionalExpr:
		parts = append(parts, e.Condition, e.TrueResult, e.FalseResult)
	case *hclsyntax.ParenthesesExpr:
		parts = append(parts, e.Expression)
	case *hclsyntax.TupleConsExpr:
		parts = e.Exprs
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			parts = append(parts, item.KeyExpr, item.ValueExpr)
		}
	case *hclsyntax.ObjectConsKeyExpr:
		parts = append(parts, e.Wrapped)
	case *hclsyntax.FunctionCallExpr:
		parts = e.Args
	case *hclsyntax.TemplateWrapExpr:
		parts = append(parts, e.Wrapped)
	case *hclsyntax.TemplateExpr:
		parts = e.Parts
		textDepth++
	default:
		return errComputed
	}
	if textDepth > maxTextDepth {
		return errTextTooDeep
	}
	for _, part := range parts {
		if err := checkExpression(part, textDepth); err != nil {
			return err
		}
	}
	return nil
}
