package binlog

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/go-mysql-org/go-mysql/client"
	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/source"
)

// dump has a server send its log from a position on, and feeds a decoder until either fails. It takes the place of the
// library's syncer, which would hold each packet in memory whole. The dialer closes the connection when ctx ends.
func dump(ctx context.Context, cfg replication.BinlogSyncerConfig, from source.Position, d *decoder) error {
	conn, err := client.ConnectWithDialer(ctx, "", cfg.Host, cfg.User, cfg.Password, "", cfg.Dialer, func(c *client.Conn) error {
		c.SetTLSConfig(cfg.TLSConfig)
		c.ReadTimeout = cfg.ReadTimeout
		return nil
	})
	if err == nil {
		err = askForLog(conn, cfg, from)
	}
	for err == nil {
		packet := clipped{from: 1} // after a byte that says what it is
		err = conn.ReadPacketTo(&packet)
		switch {
		case err != nil:
		case len(packet.data) > 0 && packet.data[0] == protocol.OK_HEADER:
			if err := d.event(packet); err != nil {
				return err
			}
		case len(packet.data) > 0 && packet.data[0] == protocol.ERR_HEADER:
			err = conn.HandleErrorPacket(packet.data)
		default: // the server is shutting down
			err = protocol.ErrBadConn
		}
	}
	return explain(err)
}

func askForLog(conn *client.Conn, cfg replication.BinlogSyncerConfig, from source.Position) error {
	if err := cfg.Option(conn); err != nil {
		return err
	}
	// This says that checksums and MariaDB's GTID events are understood. MySQL has renamed two of the variables.
	_, err := conn.Execute(fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d", cfg.HeartbeatPeriod))
	if err != nil {
		return err
	}
	const roomForHeader, noFlags = 4, 0
	command := append(make([]byte, roomForHeader), protocol.COM_BINLOG_DUMP)
	command = binary.LittleEndian.AppendUint32(command, uint32(from.Offset))
	command = binary.LittleEndian.AppendUint16(command, noFlags)
	command = binary.LittleEndian.AppendUint32(command, cfg.ServerID)
	conn.ResetSequence()
	return conn.WritePacket(append(command, from.File...))
}
