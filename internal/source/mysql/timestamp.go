package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// A TIMESTAMP is an instant, which the server prints on the clock of the session's zone. Stoker cannot set that zone,
// since NOW() in the user's query would change with it, and often cannot name it, as when it is SYSTEM.
// So statements select each TIMESTAMP a second time, in Unix seconds, as they do a BIT.

// needsInstants reports whether a keyspace writes a TIMESTAMP in another way than the server prints it. Where
// neither the value nor time_zone names a zone, the session's stays: the zone of Stoker's machine says nothing of the app's.
func needsInstants(ks *keyspace.Keyspace) bool {
	if ks.Format.LocalTimestamps {
		return false
	}
	zoneIsSet := ks.Format.Zone != time.Local
	return zoneIsSet || ks.Shape != keyspace.Value && ks.Format.Rows.Times.HasOffset()
}

// unixSeconds is the SQL for a TIMESTAMP's instant. Oracle MySQL passes one out of a derived table by its clock
// time, and then takes an hour that the session's zone repeats for either. The first is chosen, as for a DATETIME.
func unixSeconds(column string) string {
	const onlyOracle = "FALSE /*!50708 OR TRUE */"
	return fmt.Sprintf("UNIX_TIMESTAMP(%s) - IF((%s) AND %s, 3600, 0)", column, onlyOracle, takenForRepeat(column))
}

// takenForRepeat is true of a time that the session's clock also showed an hour before the instant that it is taken for.
func takenForRepeat(clock string) string {
	return fmt.Sprintf("FROM_UNIXTIME(UNIX_TIMESTAMP(%[1]s) - 3600) = %[1]s", clock)
}

// readInstant rewrites a TIMESTAMP's cell in UTC, with the same fraction. It reports false if the server gave no instant.
func (c *column) readInstant(printed *cell, row []cell) bool {
	if isZeroDate(printed.text) {
		return true
	}
	whole, _, _ := bytes.Cut(row[c.number].text, []byte("."))
	seconds, err := strconv.ParseInt(string(whole), 10, 64)
	if err != nil {
		return false
	}
	setClock(printed.text, time.Unix(seconds, 0).UTC())
	return true
}

// setClock overwrites a printed time with t, up to its seconds.
func setClock(printed []byte, t time.Time) { t.AppendFormat(printed[:0], time.DateTime) }

// lacksInstant reports whether the column is a TIMESTAMP whose statement did not select its seconds. It is new
// since the statement was written, or is in a single key's query, which is sent as it is to keep its order.
func (c column) lacksInstant() bool { return c.kind == instantKind && c.number < 0 }

// heldRows are the rows of a result that lacks instants. They wait until the server has been asked for those.
type heldRows struct {
	rows  [][]cell
	bytes int
}

func (h *heldRows) keep(row []cell) {
	row = slices.Clone(row)
	for i := range row {
		row[i].text = slices.Clone(row[i].text)
		h.bytes += len(row[i].text) + 1
	}
	h.rows = append(h.rows, row)
}

// release passes each row to add with the instants that it lacked, and has c read them from there.
func (h *heldRows) release(ctx context.Context, t *budget.Ticket, tb *Table, c *collector, add rowFunc) error {
	completed := *c.layout
	completed.columns = slices.Clone(completed.columns)
	var lacking []int
	for i, column := range completed.columns {
		if column.lacksInstant() {
			completed.columns[i].number = len(h.rows[0]) + len(lacking)
			lacking = append(lacking, i)
		}
	}
	c.layout = &completed

	instants := map[string]string{}
	for _, row := range h.rows {
		for _, i := range lacking {
			if !row[i].null && !isZeroDate(row[i].text) {
				instants[string(row[i].text)] = ""
			}
		}
	}
	if err := tb.askInstants(ctx, t, instants); err != nil {
		return err
	}
	for _, row := range h.rows {
		for _, i := range lacking {
			row = append(row, cell{text: []byte(instants[string(row[i].text)])})
		}
		err := add(row)
		if errors.Is(err, errEnough) {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// askInstants gives each time that a session printed its Unix seconds. One that was on the clock twice gets the first.
func (tb *Table) askInstants(ctx context.Context, t *budget.Ticket, instants map[string]string) error {
	one := "UNIX_TIMESTAMP(?) - IF(" + takenForRepeat("?") + ", 3600, 0)"
	for clocks := range slices.Chunk(slices.Collect(maps.Keys(instants)), source.MaxBatch) {
		st := statement{text: "SELECT " + one + strings.Repeat(", "+one, len(clocks)-1)}
		for _, clock := range clocks {
			st.args = append(st.args, clock, clock, clock)
		}
		err := tb.readCells(ctx, t, st, func(row []cell) error {
			for i, clock := range clocks {
				instants[clock] = string(row[i].text)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
