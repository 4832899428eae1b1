package problem

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestTheCureIsWhereTheFormatPutsIt(t *testing.T) {
	inner := New("the key %q is 100%% odd; delete %s", "a; b", "c; d")
	for _, c := range []struct {
		got         Problem
		cause, cure string
	}{
		{inner, `the key "a; b" is 100% odd`, "delete c; d"},
		{New("it is %s", "a; b"), "it is a; b", ""},
		{New("it is odd; write %% twice; or not"), "it is odd", "write % twice; or not"},
		{New("%d keys, such as %v", 2, inner), "2 keys, such as " + inner.Cause, inner.Cure},
		{New("%v; try again", inner), inner.Error(), "try again"},
		{Of(fmt.Errorf("mysql: %w", inner)), "mysql: " + inner.Cause, inner.Cure},
		{Of(fmt.Errorf("%w, twice", inner)), inner.Error() + ", twice", ""},
		{Of(errors.New("a server; its words")), "a server; its words", ""},
	} {
		if c.got.Cause != c.cause || c.got.Cure != c.cure {
			t.Errorf("got %q and %q, want %q and %q", c.got.Cause, c.got.Cure, c.cause, c.cure)
		}
	}
}

func TestAProblemWrapsAnError(t *testing.T) {
	if err := New("%w; try again", io.EOF); !errors.Is(err, io.EOF) || err.Error() != "EOF; try again" {
		t.Errorf("got %v", err)
	}
}

func TestJSONHasOneLine(t *testing.T) {
	want, got := New("it is odd; delete it"), Problem{}
	line, _ := json.Marshal(want)
	if err := json.Unmarshal(line, &got); err != nil || got != want || string(line) != `"it is odd; delete it"` {
		t.Errorf("%s is read as %#v: %v", line, got, err)
	}
}
