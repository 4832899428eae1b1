package mysql

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"time"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// limitVariables continues a SET. Only MariaDB runs the first comment, and only MySQL the second.
//
// Neither limit ends a statement whose rows nobody reads, as when Stoker is frozen. It would keep its snapshot, and
// the locks that an ALTER TABLE and every query behind that wait for. net_write_timeout ends it once Stoker would have given up.
func limitVariables(limit time.Duration) string {
	return fmt.Sprintf(", net_write_timeout = %.0f /*M!100101 , max_statement_time = %g */ /*!50708 , max_execution_time = %d */",
		math.Ceil((limit + sqldb.ClientMargin).Seconds()), limit.Seconds(), limit.Milliseconds())
}

// limitedConn changes its session's time limit when a statement needs another. A hint in the statement
// would save that round trip, but a query that is sent as the user wrote it has no place for one.
type limitedConn struct {
	driverConn
	limit time.Duration
}

// QueryContext implements driver.QueryerContext.
func (c *limitedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	limit, given := sqldb.TimeLimit(ctx)
	if given && limit != c.limit {
		if _, err := c.ExecContext(ctx, "SET autocommit = 1"+limitVariables(limit), nil); err != nil {
			return nil, err
		}
		c.limit = limit
	}
	return c.driverConn.QueryContext(ctx, query, args)
}
