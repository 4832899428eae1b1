package client

import (
	"errors"
	"fmt"
)

// Test for these with errors.Is. A loader's own errors are returned wrapped.
var (
	// ErrNotFound says that an id has no row. A loader returns it to say so.
	ErrNotFound = errors.New("stoker: not found")
	// ErrInvalidID says that an id failed the checks in Options. It also matches ErrNotFound.
	ErrInvalidID = fmt.Errorf("%w: invalid id", ErrNotFound)
	// ErrOverloaded says that a load was refused to protect the database. The row may well exist.
	ErrOverloaded = errors.New("stoker: too many loads")
	// ErrTimeout says that no load, here or in another process, gave an answer within MaxWait.
	ErrTimeout = errors.New("stoker: timed out waiting for a load")
	// ErrClosed says that the Cache was closed.
	ErrClosed = errors.New("stoker: the cache is closed")
)
