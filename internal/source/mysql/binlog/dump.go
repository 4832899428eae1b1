package binlog

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/cache-stoker/stoker/internal/source"
)

// dump has the server of a position send its log, as a command asks, and feeds a decoder until either fails. It takes the
// place of the library's syncer, which would hold each packet in memory whole.
func (l *Log) dump(ctx context.Context, at source.Position, command []byte, d *decoder) error {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	conn, err := l.connect(ctx, at)
	if err == nil {
		const roomForHeader = 4
		conn.ResetSequence()
		err = conn.WritePacket(append(make([]byte, roomForHeader), command...))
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

const noFlags = 0

// fromPosition is the command that asks for the log from a position on.
func fromPosition(from source.Position) []byte {
	command := binary.LittleEndian.AppendUint32([]byte{protocol.COM_BINLOG_DUMP}, uint32(from.Offset))
	command = binary.LittleEndian.AppendUint16(command, noFlags)
	command = binary.LittleEndian.AppendUint32(command, replicaID())
	return append(command, from.File...)
}

// withoutGTIDs is the command that asks MySQL for the transactions that are not in a set.
func withoutGTIDs(set protocol.GTIDSet) []byte {
	const noFile = 0 // the length of its name
	command := binary.LittleEndian.AppendUint16([]byte{protocol.COM_BINLOG_DUMP_GTID}, noFlags)
	command = binary.LittleEndian.AppendUint32(command, replicaID())
	command = binary.LittleEndian.AppendUint32(command, noFile)
	command = binary.LittleEndian.AppendUint64(command, firstEvent)
	encoded := set.Encode()
	command = binary.LittleEndian.AppendUint32(command, uint32(len(encoded)))
	return append(command, encoded...)
}

// replicaID returns a large server id. MariaDB drops a replica when another comes with its id, and people choose small ones.
func replicaID() uint32 { return 1<<31 | rand.Uint32() }
