package baseline

import (
	"context"
	"fmt"
	"net/netip"
	"os"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// FollowingBinlog is what the binlog loop logs once it reads, as Stoker does.
const FollowingBinlog = "following the binlog"

// binlogLoop deletes the key of every changed row, until it is killed. It is the least that a follower can do:
// it keeps no position, and never looks at a key again.
func (r *run) binlogLoop(ctx context.Context) error {
	stream, err := r.openBinlog(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, FollowingBinlog)
	var keys []string
	for {
		first, err := stream.GetEvent(ctx)
		if err != nil {
			return err
		}
		// The events that have arrived meanwhile share the round trip.
		keys = r.appendKeys(keys[:0], first)
		for _, event := range stream.DumpEvents() {
			keys = r.appendKeys(keys, event)
		}
		if len(keys) == 0 {
			continue
		}
		if err := r.rdb.Del(ctx, keys...).Err(); err != nil {
			return err
		}
	}
}

// openBinlog starts to read at the log's end.
func (r *run) openBinlog(ctx context.Context) (*replication.BinlogStreamer, error) {
	dsn, err := driver.ParseDSN(r.DSN)
	if err != nil {
		return nil, err
	}
	addr, err := netip.ParseAddrPort(dsn.Addr)
	if err != nil {
		return nil, err
	}
	var end mysql.Position
	if err := r.db.QueryRowContext(ctx, "SHOW MASTER STATUS").Scan(&end.Name, &end.Pos, new(string), new(string)); err != nil {
		return nil, err
	}
	return replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1001, Flavor: mysql.MariaDBFlavor, Host: addr.Addr().String(), Port: addr.Port(), User: dsn.User, DisableRetrySync: true,
	}).StartSync(end)
}

// appendKeys adds the keys of an event's rows, once for the two images of an update.
func (r *run) appendKeys(keys []string, event *replication.BinlogEvent) []string {
	changed, ok := event.Event.(*replication.RowsEvent)
	if !ok || string(changed.Table.Table) != r.Table {
		return keys
	}
	var last int64
	for _, row := range changed.Rows {
		id := row[0].(int64)
		if id != last {
			keys = append(keys, shop.Key(int(id)))
		}
		last = id
	}
	return keys
}
