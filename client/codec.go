package client

import (
	"encoding/json"
	"errors"
	"fmt"
)

// codec turns values into the bytes of a plain entry, and back. Whatever is shared between callers is
// shared as bytes, so each gets a value of its own.
type codec[T any] struct {
	encode func(T) (string, error)
	decode func(string) (T, error)
}

func newCodec[T any](text bool) (codec[T], error) {
	if !text {
		return codec[T]{encodeJSON[T], decodeJSON[T]}, nil
	}
	for _, c := range []any{textCodec[string](), textCodec[[]byte]()} {
		if c, ok := c.(codec[T]); ok {
			return c, nil
		}
	}
	return codec[T]{}, errors.New("option Format.Text: the value type must be string or []byte")
}

func textCodec[T string | []byte]() codec[T] {
	return codec[T]{
		encode: func(v T) (string, error) { return string(v), nil },
		decode: func(s string) (T, error) { return T(s), nil },
	}
}

func encodeJSON[T any](v T) (string, error) {
	b, err := json.Marshal(&v) // by pointer, so that methods on *T count as they do in decoding
	return string(b), err
}

func decodeJSON[T any](s string) (T, error) {
	var v, zero T
	err := json.Unmarshal([]byte(s), &v)
	if err == nil {
		return v, nil
	}
	// The decoder's own words can quote the value, and this error is logged.
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return zero, fmt.Errorf("its member %q does not decode into %v", mismatch.Field, mismatch.Type)
	}
	return zero, fmt.Errorf("it does not decode into %T", zero)
}
