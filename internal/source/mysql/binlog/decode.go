package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/cache-stoker/stoker/internal/source"
)

// Any app on the server can log a row of a gigabyte, or compress a transaction of any size. The library's own stream
// would hold either in memory whole, so events are framed here, and the library decodes one at a time.
const (
	// maxEvent is the size of the largest event that is kept. Of a larger one only the head is, which names its table.
	maxEvent  = 48 << 20
	eventHead = 16 << 10

	// The places of two fields in an event's header.
	typeAt, sizeAt = 4, 9
)

// errUnreadable stands for the library's errors, which quote the event.
var errUnreadable = fmt.Errorf("%w: the binlog has an event that cannot be read", source.ErrLost)

// clipped is a Writer of one event, which keeps only its head if it is over maxEvent.
type clipped struct {
	data []byte
	from int // where the event begins in data
	cut  bool
}

func (c *clipped) Write(p []byte) (int, error) {
	if c.cut {
		return len(p), nil
	}
	c.data = append(c.data, p...)
	if event := c.data[c.from:]; len(event) >= eventHead {
		size := int(binary.LittleEndian.Uint32(event[sizeAt:]))
		c.cut = size > maxEvent || len(event) > size
		if !c.cut {
			c.data = slices.Grow(c.data, size-len(event)+replication.BinlogChecksumLength) // all at once
		}
	}
	return len(p), nil
}

// isCut reports whether only an event's head was kept.
func isCut(e *replication.BinlogEvent) bool { return len(e.RawData) < int(e.Header.EventSize) }

// decoder decodes the events of one connection.
type decoder struct {
	parser    *replication.BinlogParser
	checksums bool // the current file's events end in one
	handle    func(*replication.BinlogEvent) error
	unzip     *zstd.Decoder // nil until it is needed
}

func newDecoder(mariaDB bool, rows func(*replication.RowsEvent, []byte) error, handle func(*replication.BinlogEvent) error) *decoder {
	p := replication.NewBinlogParser()
	p.SetFlavor(protocol.MySQLFlavor)
	if mariaDB {
		p.SetFlavor(protocol.MariaDBFlavor)
	}
	p.SetRowsEventDecodeFunc(rows)
	// Values that differ must decode differently: the two 01:30 of a night in autumn, and JSON's 1 and 1.0.
	p.SetTimestampStringLocation(time.UTC)
	p.SetRenderJSONAsMySQLText(true)
	return &decoder{parser: p, handle: handle}
}

// event hands on one event of the stream and, before it, those that are compressed in it.
func (d *decoder) event(c clipped) error {
	e, err := d.parse(c, false)
	if err != nil {
		return err
	}
	if format, ok := e.Event.(*replication.FormatDescriptionEvent); ok {
		d.checksums = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
	}
	if payload, ok := e.Event.(*replication.GenericEvent); ok && e.Header.EventType == replication.TRANSACTION_PAYLOAD_EVENT && !c.cut {
		if err := d.unpack(payload.Data); err != nil {
			return err
		}
	}
	return d.handle(e)
}

// parse gives a GenericEvent for a compressed transaction, and for any that is cut but rows. An event that is cut, or was
// compressed, has no checksum, and so is given a blank one.
func (d *decoder) parse(c clipped, wasCompressed bool) (e *replication.BinlogEvent, err error) {
	defer func() {
		if recover() != nil || err != nil { // the library trusts an event's lengths
			e, err = nil, errUnreadable
		}
	}()
	raw := c.data[c.from:]
	kind, size := replication.EventType(raw[typeAt]), binary.LittleEndian.Uint32(raw[sizeAt:])
	unchecked := c.cut || wasCompressed
	if unchecked {
		if d.checksums {
			raw = append(raw, make([]byte, replication.BinlogChecksumLength)...)
		}
		binary.LittleEndian.PutUint32(raw[sizeAt:], uint32(len(raw)))
	}
	d.parser.SetVerifyChecksum(!unchecked)
	d.parser.SetRawMode(kind == replication.TRANSACTION_PAYLOAD_EVENT || c.cut && !slices.Contains(rowsEvents, kind))
	e, err = d.parser.Parse(raw)
	if err == nil {
		e.Header.EventSize = size
	}
	return e, err
}

var rowsEvents = []replication.EventType{
	replication.WRITE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv1,
	replication.WRITE_ROWS_EVENTv2, replication.UPDATE_ROWS_EVENTv2, replication.DELETE_ROWS_EVENTv2, replication.PARTIAL_UPDATE_ROWS_EVENT,
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1,
}

// unpack hands on the events of one of MySQL's compressed transactions. They have no positions.
func (d *decoder) unpack(payload []byte) (err error) {
	for len(payload) > 1 && payload[0] != replication.OTW_PAYLOAD_HEADER_END_MARK { // fields of a type, a length and a value
		payload = payload[min(2+int(payload[1]), len(payload)):]
	}
	if d.unzip == nil {
		d.unzip, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // with one, it starts no goroutine and needs no Close
	}
	if err != nil || len(payload) == 0 || d.unzip.Reset(bytes.NewReader(payload[1:])) != nil {
		return errUnreadable
	}
	for {
		c := clipped{data: make([]byte, replication.EventHeaderSize)}
		_, err := io.ReadFull(d.unzip, c.data)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			_, err = io.CopyN(&c, d.unzip, int64(binary.LittleEndian.Uint32(c.data[sizeAt:]))-replication.EventHeaderSize)
		}
		if err != nil {
			return errUnreadable
		}
		e, err := d.parse(c, true)
		if err != nil {
			return err
		}
		if err := d.handle(e); err != nil {
			return err
		}
	}
}
