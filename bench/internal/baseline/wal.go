package baseline

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// FollowingWAL is what the WAL loop logs once it reads, as Stoker does.
const FollowingWAL = "following the WAL"

// walLoop is binlogLoop for PostgreSQL. The publication has only the one table.
func (r *run) walLoop(ctx context.Context) error {
	conn, err := r.openWAL(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, FollowingWAL)
	var keys []string
	for {
		message, err := conn.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.CopyData:
			keys, err = appendUpdatedKey(keys, m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		}
		if err != nil {
			return err
		}
		// The messages that have arrived meanwhile share the round trip.
		if len(keys) == 0 || conn.Frontend().ReadBufferLen() > 0 {
			continue
		}
		if err := r.rdb.Del(ctx, keys...).Err(); err != nil {
			return err
		}
		keys = keys[:0]
	}
}

// openWAL starts to read at the log's end. The server is told to expect no acknowledgements.
func (r *run) openWAL(ctx context.Context) (*pgconn.PgConn, error) {
	const slot = "bare_loop"
	conn, err := pgconn.Connect(ctx, r.DSN+"&replication=database&wal_sender_timeout=0")
	if err != nil {
		return nil, err
	}
	_, err = pglogrepl.CreateReplicationSlot(ctx, conn, slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err != nil {
		return nil, err
	}
	const slotsStart = 0
	return conn, pglogrepl.StartReplication(ctx, conn, slot, slotsStart,
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + shop.Publication + "'"}})
}

func appendUpdatedKey(keys []string, data []byte) ([]string, error) {
	if data[0] != pglogrepl.XLogDataByteID {
		return keys, nil
	}
	logged, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return nil, err
	}
	message, err := pglogrepl.Parse(logged.WALData)
	if update, ok := message.(*pglogrepl.UpdateMessage); ok {
		keys = append(keys, shop.Prefix+string(update.NewTuple.Columns[0].Data))
	}
	return keys, err
}
