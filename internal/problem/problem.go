// Package problem keeps what is wrong apart from what to do about it, so that a report can show each in its place.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

const separator = "; "

// Problem is a cause, with its cure if one is known. It prints as "cause; cure". The zero Problem is none.
type Problem struct {
	Cause, Cure string

	wrapped error
}

// New is fmt.Errorf for a format that reads "cause; cure". Only the format says where the cure begins, so a key or a
// server's message among the arguments cannot move it. A format with no cure takes that of the error that ends it.
func New(format string, args ...any) Problem {
	whole := fmt.Errorf(format, args...)
	var cure string
	if _, cureFormat, ok := strings.Cut(format, separator); ok {
		verbs := strings.Count(strings.ReplaceAll(cureFormat, "%%", ""), "%")
		cure = fmt.Errorf(cureFormat, args[max(len(args)-verbs, 0):]...).Error()
	} else if len(args) > 0 {
		last, _ := args[len(args)-1].(error)
		cure = cureIn(last)
	}
	p := endingIn(whole.Error(), cure)
	p.wrapped = errors.Unwrap(whole)
	return p
}

// Of returns an error as a Problem. It has a cure if the error ends in a Problem that has one.
func Of(err error) Problem { return endingIn(err.Error(), cureIn(err)) }

func cureIn(err error) string {
	p, _ := errors.AsType[Problem](err)
	return p.Cure
}

func endingIn(message, cure string) Problem {
	if cause, ok := strings.CutSuffix(message, separator+cure); ok {
		return Problem{Cause: cause, Cure: cure}
	}
	return Problem{Cause: message}
}

// Exists reports whether there is a problem.
func (p Problem) Exists() bool { return p.Cause != "" }

func (p Problem) Error() string {
	if p.Cure == "" {
		return p.Cause
	}
	return p.Cause + separator + p.Cure
}

// Unwrap returns the error that New was given for %w.
func (p Problem) Unwrap() error { return p.wrapped }

// MarshalText gives one line, as records in Redis and --json have it.
func (p Problem) MarshalText() ([]byte, error) { return []byte(p.Error()), nil }

// UnmarshalText reads such a line back.
func (p *Problem) UnmarshalText(line []byte) error {
	p.Cause, p.Cure, _ = strings.Cut(string(line), separator)
	return nil
}
