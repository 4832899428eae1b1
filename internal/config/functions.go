package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/cache-stoker/stoker/internal/problem"
)

func (p *parser) functions() *hcl.EvalContext {
	text := function.Parameter{Type: cty.String}
	returnsText := function.StaticReturnType(cty.String)
	return &hcl.EvalContext{Functions: map[string]function.Function{
		"env":  function.New(&function.Spec{Params: []function.Parameter{text}, VarParam: &text, Type: returnsText, Impl: p.limited(p.env)}),
		"file": function.New(&function.Spec{Params: []function.Parameter{text}, Type: returnsText, Impl: p.limited(p.file)}),
	}}
}

// limited returns a function that fails once the calls in a file have returned maxIncluded bytes.
func (p *parser) limited(call function.ImplFunc) function.ImplFunc {
	return func(args []cty.Value, returns cty.Type) (cty.Value, error) {
		if p.included > maxIncluded {
			return cty.NilVal, errIncludesTooMuch
		}
		text, err := call(args, returns)
		if err == nil {
			p.included += len(text.AsString())
		} else if errors.Is(err, errTooLarge) { // finding that out took as long as reading the file
			p.included += maxFileBytes
		}
		return text, err
	}
}

func (p *parser) env(args []cty.Value, _ cty.Type) (cty.Value, error) {
	name := args[0].AsString()
	value, set := os.LookupEnv(name)
	if !set && len(args) == 2 {
		value, set = args[1].AsString(), true
	}
	if name == "CREDENTIALS_DIRECTORY" {
		p.credentials = filepath.Clean(value)
	}
	switch {
	case len(args) > 2:
		return cty.NilVal, problem.New(`env has too many arguments; write env("NAME") or env("NAME", "default")`)
	case set:
		return cty.StringVal(value), nil
	case p.secrets() != "":
		return cty.NilVal, problem.New("the environment variable %s is not set; the service reads it from %s when it starts, "+
			"and root's shell does with `set -a && . %s && set +a`", show(name), p.secrets(), p.secrets())
	default:
		return cty.NilVal, problem.New("the environment variable %s is not set; set it, or give env a default as its second argument", show(name))
	}
}

func (p *parser) file(args []cty.Value, _ cty.Type) (cty.Value, error) {
	text, err := p.readNamed(args[0].AsString())
	return cty.StringVal(strings.TrimSuffix(text, "\n")), err
}

// explainEvaluation says why an expression has no value. It leaves out HCL's detail, which can
// quote the source, and so a password.
func explainEvaluation(d *hcl.Diagnostic) error {
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok && call.FunctionCallError() != nil {
		return call.FunctionCallError()
	}
	if d.Summary == "Variables not allowed" {
		return problem.New(`a bare word is not a value; put text in double quotes, read a variable with env("NAME"), and write $${ for a literal ${`)
	}
	return problem.New(`%s; write a plain value, env("NAME") or file("path")`, strings.ToLower(d.Summary))
}
