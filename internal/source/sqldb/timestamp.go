package sqldb

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// A TIMESTAMP is an instant, which the server prints on the clock of the session's zone. Stoker cannot set that zone,
// since NOW() in the user's query would change with it, and often cannot name it, as when it is SYSTEM.
// So statements select each TIMESTAMP a second time, in Unix seconds, unless the server prints its offset.

// needsInstants reports whether a keyspace writes a TIMESTAMP in another way than the server prints it. Where
// neither the value nor time_zone names a zone, the session's stays: the zone of Stoker's machine says nothing of the app's.
func needsInstants(ks *keyspace.Keyspace) bool {
	if ks.Format.LocalTimestamps {
		return false
	}
	zoneIsSet := ks.Format.Zone != time.Local
	return zoneIsSet || ks.Shape != keyspace.Value && ks.Format.Rows.Times.HasOffset()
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

// cutOffset takes the offset, such as +08 or -03:30, from a printed instant, and puts a utcTime in UTC.
func (c *column) cutOffset(printed *cell) {
	at := bytes.LastIndexAny(printed.text, "+-")
	clock, offset := printed.text[:at], printed.text[at:]
	printed.text = clock
	if c.Kind != utcTime {
		return
	}
	var ahead time.Duration
	unit := time.Hour
	for field := range bytes.SplitSeq(offset[1:], []byte(":")) {
		n, _ := strconv.Atoi(string(field))
		ahead, unit = ahead+time.Duration(n)*unit, unit/60
	}
	if offset[0] == '-' {
		ahead = -ahead
	}
	wall, _ := parseWallClock(clock)
	setClock(clock, wall.Add(-ahead))
}

// setClock overwrites a printed time with t, up to its seconds.
func setClock(printed []byte, t time.Time) { t.AppendFormat(printed[:0], time.DateTime) }

// lacksInstant reports whether the column is a TIMESTAMP whose statement did not select its seconds. It is new
// since the statement was written, or is in a single key's query, which is sent as it is to keep its order.
func (c column) lacksInstant() bool { return c.Kind == utcTime && c.Number != "" && c.number < 0 }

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

// askInstants gives each time that a session printed its Unix seconds.
func (tb *Table) askInstants(ctx context.Context, t *budget.Ticket, instants map[string]string) error {
	for clocks := range slices.Chunk(slices.Collect(maps.Keys(instants)), source.MaxBatch) {
		query, args := tb.server.dialect.Spelling().Instants(clocks)
		err := tb.readCells(ctx, t, statement{text: query, args: args}, func(row []cell) error {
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
