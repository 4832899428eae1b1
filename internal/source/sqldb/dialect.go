package sqldb

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/problem"
)

// Dialect is what differs between kinds of database, apart from the sessions, which an Endpoint brings.
// Only Explain does any I/O.
//
// The rest of the SQL is taken to be common: derived tables, LIMIT and OFFSET, CONCAT, and TRUE and FALSE.
type Dialect interface {
	// Spelling returns the fixed pieces of SQL.
	Spelling() *Spelling
	// Quote writes the name of a column, a table or a schema.
	Quote(name string) string
	// Placeholder stands for a statement's nth argument, counted from 1. Ids travel only as arguments.
	Placeholder(n int) string

	// Type says how a result's column is read. It is asked about each column of each result.
	Type(column *sql.ColumnType) Type
	// SortBy returns the ORDER BY term for a quoted column of any type. If two different values can tie in it,
	// tieBreak is a term that tells them apart.
	SortBy(column string, t Type) (term, tieBreak string)

	// Fault says what an error, which is not nil, is a failure of. One that is not the server's answer is ServerFailed.
	Fault(err error) Fault
	// Censor takes the server's message out of a row's fault, since it may quote a value and errors are logged.
	// The result has the same Fault.
	Censor(err error) error
	// Cause describes a row's fault and its cure, and quotes no value.
	Cause(err error) problem.Problem
	// Cure says how to correct the SQL in the named settings, or "" if the error is not theirs. A missing table or
	// grant is not, since that can be mended on the server.
	Cure(err error, settings string) string

	// Explain asks for a query's plan without running it. It returns nil if the server would run it but will not say how.
	Explain(ctx context.Context, db *sqlx.DB, query string, args []any) (*Explanation, error)
	// ColumnsOf returns a query for the names of the columns, in order, of the tables that some of the words name.
	ColumnsOf(words []string) (query string, args []any)
}

// Spelling is the words of a dialect. In those with a %s, it stands for an expression.
type Spelling struct {
	Name string // of the kind of database, which begins its errors

	Select string // starts a statement over the derived table stoker_source, with any hints, and ends in a space
	Same   string // the operator that is "=", but takes NULL for a value
	Digit  string // a condition as 1 or 0

	AsBytes string // text as its bytes, which no collation folds
	AsText  string // anything as text
	AsClock string // an instant as the session's clock shows it

	// Identity is an expression that any user may select, and that another server gives otherwise, as after a failover.
	Identity string

	// CreateIndex is advice for the user, on making an index without blocking writes. It takes the names of the index, the table and the column.
	CreateIndex string

	// ComparesRows says that an index serves (a, b) > (?, ?). Such a server sorts NULL last, so ids with one are not listed.
	ComparesRows bool
	// KeepsOrder says that a derived table's ORDER BY holds for a plain SELECT from it.
	KeepsOrder bool
	// Instants returns a query whose one row has the Unix seconds of some times that a session printed. It is
	// needed only if an Instant has a Number.
	Instants func(printed []string) (query string, args []any)

	// Length is what makes the server compute a value and send little. It is "" if the server never cuts a value short.
	Length string
	// Late is the error, whose Fault is TimedOut, for a result that ended well but after its time limit.
	Late error
}

// Type is how a column is read.
type Type struct {
	Kind  Kind
	ID    IDKind
	Scale int  // the declared digits after the point, or -1
	Long  bool // too long to sort by, or of a type that has no order
	// Holds, if set, is false of the ids that the server would not compare with the column by its index.
	Holds func(id string) bool

	// Instant says that a DateTime is a moment, which the server prints on the clock of the session's zone.
	Instant bool
	// Number, if set, has statements select the column a second time, through this format, in which %[1]s is its name.
	// For an Instant it gives Unix seconds. One that has none is printed with its offset.
	Number string
	// Mend, if set, corrects a cell that the server or the driver does not give as Kind has it. number is the cell of
	// the second column, and is empty if the result lacks one. A fault's cause completes "the column X".
	Mend func(t *Type, text, number []byte) (mended []byte, fault problem.Problem)
}

// Kind is what a column's cells hold, and so how they are written.
type Kind uint8

// The kinds. Numbers are in decimal digits, and a Boolean is 0 or another number.
const (
	Text Kind = iota
	Integer
	Decimal
	Float
	Boolean
	JSON
	Binary
	Date     // 2030-01-01
	DateTime // 2030-01-01 08:00:00, and any fraction

	utcTime // an Instant, once prepare has put its cell in UTC
)

// IDKind is how the values of an id column are written and compared.
type IDKind uint8

// The kinds of id.
const (
	NoID IDKind = iota // a type that cannot be matched and paged exactly
	IntegerID
	TextID // the only kind in which the server may take different bytes for equal
	BinaryID
	DateID
	UUID // text in lower case, with dashes
)

// Fault is what an error is a failure of, which decides what happens next.
type Fault uint8

// The faults. One row can be the cause of the last three, so after those a batch is split.
const (
	NoFault        Fault = iota
	ServerFailed         // the budget backs off
	ConnectionLost       // a query that has given no row is sent once more, and if that fails the budget backs off
	BadStatement         // it would fail whichever rows it asked for
	BadRow
	BadText  // a column's character set cannot hold some text, which may be an id
	TimedOut // at the server's time limit
)

// OfServer reports whether the server gave no answer to the statement itself.
func (f Fault) OfServer() bool { return f == ServerFailed || f == ConnectionLost }

func (f Fault) ofRow() bool { return f == BadRow || f == BadText || f == TimedOut }

// Explanation is how a server would run a query.
type Explanation struct {
	Steps    []Step
	Sorts    bool // it sorts the result, for lack of an index in that order
	Computes bool // it computes every row of the derived table, whatever the LIMIT
}

// Step is how the server plans to read one table.
type Step struct {
	Table     string
	Rows      int64 // the optimizer's estimate
	Unindexed bool  // it reads the whole table, and would do so however large that grew
	Computed  bool  // its rows are grouped or united in a temporary table before Stoker's statement reads them
	Sorted    bool  // its rows are all read and sorted before the first is returned
}
