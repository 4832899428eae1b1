package config

import (
	"errors"
	"strings"
	"testing"
)

func TestAValueWithASemicolonDoesNotMoveTheCure(t *testing.T) {
	for text, cure := range map[string]string{
		`log { level = "a; b" }`:                      "use one of: trace",
		`http { listen = env("NOT; SET") }`:           "set it, or give env a default",
		`keyspace "a" { key = " a; b:<id>" }`:         "remove that",
		`mysql { dsn = "u@tcp(h)/d?charset=latin1" }`: "remove that parameter",
	} {
		_, err := Parse("c.hcl", []byte(text))
		invalid, _ := errors.AsType[*Error](err)
		var cures []string
		for _, p := range invalid.Problems() {
			if p.Cure == "" || strings.HasPrefix(p.Cure, "b") || strings.HasPrefix(p.Cure, "SET") {
				t.Errorf("%s: %q has the cure %q", text, p.Cause, p.Cure)
			}
			cures = append(cures, p.Cure)
		}
		if !strings.Contains(strings.Join(cures, "\n"), cure) {
			t.Errorf("%s: the cures are %q, want %q", text, cures, cure)
		}
	}
}
