package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// A session keeps no state on the server, so that PgBouncer may send each query to another one. Each is a read-only
// transaction with its own settings, sent in one round trip. Cells come as the text that psql prints.

// maxMessage bounds the memory for one row.
const maxMessage = 64 << 20

// Printing fixes how values are printed, as a select list whose %[1]v says whether that ends with the transaction.
// It leaves TimeZone alone, since that would change the times in the user's queries.
const Printing = "set_config('DateStyle', 'ISO', %[1]v), set_config('bytea_output', 'hex', %[1]v), set_config('extra_float_digits', '1', %[1]v)"

// settings takes the time limit, and the time after which a result that nobody reads is given up, with its locks.
// With row_security off, a policy fails the query. Otherwise the rows that it hides would pass for deleted.
var settings = "SELECT set_config('statement_timeout', $1, true), set_config('tcp_user_timeout', $2, true), set_config('row_security', 'off', true), " +
	"set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), " + fmt.Sprintf(Printing, true)

// connector implements driver.Connector.
type connector struct {
	config *pgconn.Config
	limit  time.Duration
	era    atomic.Int64 // a session that was opened in an earlier one is not used again
	types  sync.Map     // the names of the types that learnTypes has asked for, by their OIDs
}

var commonTypes = pgtype.NewMap()

// typeName returns a type's name in upper case, or "" if only the server knows it.
func (c *connector) typeName(oid uint32) string {
	t, common := commonTypes.TypeForOID(oid)
	switch {
	case common && strings.HasPrefix(t.Name, "_"):
		return "ARRAY"
	case common:
		return strings.ToUpper(t.Name)
	}
	learnt, _ := c.types.Load(oid)
	name, _ := learnt.(string)
	return name
}

func connect(ctx context.Context, cfg *pgconn.Config) (*pgconn.PgConn, error) {
	conn, err := pgconn.ConnectConfig(ctx, cfg)
	if err != nil {
		return nil, connectError{err}
	}
	conn.Frontend().SetMaxBodyLen(maxMessage)
	return conn, nil
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	opened := c.era.Load()
	conn, err := connect(ctx, c.config)
	if err != nil {
		return nil, err
	}
	return &session{connector: c, conn: conn, opened: opened}, nil
}

func (*connector) Driver() driver.Driver { return nil } // which only sql.DB.Driver asks for

// session implements as much of driver.Conn as queries need.
type session struct {
	*connector
	conn   *pgconn.PgConn
	opened int64
	reused bool // it has waited in the pool, and so may have died unnoticed
}

func (*session) Prepare(string) (driver.Stmt, error)      { return nil, errors.ErrUnsupported }
func (*session) Begin() (driver.Tx, error)                { return nil, errors.ErrUnsupported }
func (*session) CheckNamedValue(*driver.NamedValue) error { return nil }
func (s *session) Ping(ctx context.Context) error         { return s.conn.Ping(ctx) }
func (s *session) IsValid() bool                          { return !s.conn.IsClosed() }

func (s *session) ResetSession(context.Context) error {
	if s.reused = true; s.era.Load() != s.opened {
		return driver.ErrBadConn
	}
	return nil
}

func (s *session) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), sqldb.ClientMargin)
	defer cancel()
	return s.conn.Close(ctx)
}

func (s *session) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	r, err := s.send(ctx, query, args)
	if err != nil {
		if s.reused && ctx.Err() == nil && connectionDied(err) { // as all idle ones have after a restart
			return nil, driver.ErrBadConn
		}
		return nil, err
	}
	if r.nameTypes() {
		return r, nil
	}
	// Only another query can name a type, and this result stands in its way. That happens once for a type such as an enum.
	if err := errors.Join(r.Close(), s.learnTypes(ctx, r.fields)); err != nil {
		return nil, err
	}
	if r, err = s.send(ctx, query, args); err != nil {
		return nil, err
	}
	r.nameTypes()
	return r, nil
}

// send returns once the query's columns are known.
func (s *session) send(ctx context.Context, query string, args []driver.NamedValue) (*rows, error) {
	limit, given := sqldb.TimeLimit(ctx)
	if !given {
		limit = s.limit
	}
	ms := func(d time.Duration) []byte { return strconv.AppendInt(nil, d.Milliseconds(), 10) }
	setUp := settings
	if ctx.Value(planningKey{}) != nil {
		setUp += lastResorts
	}
	values, types, formats := encodeArgs(args)
	var batch pgconn.Batch
	batch.ExecParams("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", nil, nil, nil, nil)
	batch.ExecParams(setUp, [][]byte{ms(limit), ms(limit + sqldb.ClientMargin)}, nil, nil, nil)
	batch.ExecParams(query, values, types, formats, nil)
	batch.ExecParams("ROLLBACK", nil, nil, nil, nil) // which also undoes any setting that the query has changed

	r := &rows{session: s, results: s.conn.ExecBatch(ctx, &batch)}
	for i := 0; i < 3 && r.results.NextResult(); i++ {
		if r.result = r.results.ResultReader(); i == 2 {
			r.fields = append(r.fields, r.result.FieldDescriptions()...)
			return r, nil
		}
		_, _ = r.result.Close() // an error ends the results
	}
	return nil, r.Close()
}

// encodeArgs leaves it to the server to give text the type of the column that it is compared with. An integer has
// its own, so that one too large for the column matches no row, and fails no query.
func encodeArgs(args []driver.NamedValue) (values [][]byte, types []uint32, formats []int16) {
	const bytea, int8, numeric, binary = 17, 20, 1700, 1
	values, types, formats = make([][]byte, len(args)), make([]uint32, len(args)), make([]int16, len(args))
	for i, arg := range args {
		switch v := arg.Value.(type) {
		case []byte:
			values[i], types[i], formats[i] = append([]byte{}, v...), bytea, binary // nil would be NULL
		case int64:
			values[i], types[i] = strconv.AppendInt(nil, v, 10), int8
		case uint64:
			values[i], types[i] = strconv.AppendUint(nil, v, 10), numeric
		default:
			values[i] = fmt.Append([]byte{}, v)
		}
	}
	return values, types, formats
}

// learnTypes names the types of some columns. The server gives a domain as its base type.
func (s *session) learnTypes(ctx context.Context, fields []pgconn.FieldDescription) error {
	oids := "0"
	for _, f := range fields {
		oids += fmt.Sprint(",", f.DataTypeOID)
	}
	r, err := s.send(ctx, "SELECT oid, CASE WHEN typcategory = 'A' THEN 'ARRAY' WHEN typtype = 'e' THEN 'ENUM' ELSE upper(typname) END "+
		"FROM pg_type WHERE oid IN ("+oids+")", nil)
	if err != nil {
		return err
	}
	for r.result.NextRow() {
		oid, _ := strconv.ParseUint(string(r.result.Values()[0]), 10, 32)
		s.types.Store(uint32(oid), string(r.result.Values()[1]))
	}
	return r.Close()
}
