package sqldb

import (
	"errors"
	"fmt"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

var (
	errIDChanged = errors.New("the id column's type changed during the read")
	errTooLarge  = errors.New("the rows are too large to read at once")
)

// ErrBlocked says that no smaller batch would be in time.
var ErrBlocked = problem.New("the query runs out of time even when it reads no row; look for a lock on its tables, or an overloaded server")

// Fault says what an error is a failure of.
func (s *Server) Fault(err error) Fault {
	if err == nil {
		return NoFault
	}
	return s.dialect.Fault(err)
}

// rowFault reports whether one row can be the cause of an error.
func (tb *Table) rowFault(err error) bool {
	return tb.server.Fault(err).ofRow() && !errors.Is(err, source.ErrConfig)
}

func (tb *Table) timedOut(err error) bool { return tb.server.Fault(err) == TimedOut }

// named puts the kind of database before an error, if there is one.
func (s *Server) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.dialect.Spelling().Name, err)
}

// censor replaces the server's message where it could quote a row, since errors are logged.
func (tb *Table) censor(st statement, err error) error {
	if !tb.rowFault(err) || st.readsNone && !tb.timedOut(err) {
		return err
	}
	return tb.server.dialect.Censor(err)
}

// blame adds the cure to an error that comes from the SQL in the named settings.
func (tb *Table) blame(settings string, err error) error {
	if cure := tb.server.dialect.Cure(err, settings); cure != "" {
		return configErrorf("%w; %s", err, cure)
	}
	return err
}

// configError matches ErrConfig without adding its words to the message.
type configError struct{ error }

func (e configError) Unwrap() []error { return []error{source.ErrConfig, e.error} }

func configErrorf(format string, args ...any) error { return configError{problem.New(format, args...)} }
