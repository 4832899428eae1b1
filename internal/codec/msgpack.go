package codec

import "unicode/utf8"

// isMessagePack reports whether a value is exactly one MessagePack map, array or string. The format has no
// signature, so the whole value is walked. A lone number is not enough: nearly any short bytes read as one.
func isMessagePack(raw string) bool {
	startsRight := len(raw) >= 3 && (raw[0] >= 0x81 && raw[0] <= 0xbf || raw[0] >= 0xd9 && raw[0] <= 0xdf)
	if !startsRight {
		return false
	}
	for pending := 1; pending > 0; pending-- {
		if pending > len(raw) {
			return false
		}
		item, ok := readPackedHeader(raw)
		if !ok || item.header+item.bytes > len(raw) {
			return false
		}
		end := item.header + item.bytes
		if item.text && !utf8.ValidString(raw[item.header:end]) {
			return false
		}
		raw = raw[end:]
		pending += item.children
	}
	return raw == ""
}

// packedItem is the outline of one MessagePack item.
type packedItem struct {
	header, bytes int // the lengths of its header and of what follows it
	children      int
	text          bool
}

func readPackedHeader(raw string) (item packedItem, ok bool) {
	tag := int(raw[0])
	item, ok = packedItem{header: 1}, true
	length := func(width int) (n int) {
		item.header += width
		for _, b := range []byte(raw[1:min(item.header, len(raw))]) {
			n = min(n<<8|int(b), MaxValueBytes)
		}
		return n
	}
	switch {
	case tag <= 0x7f || tag >= 0xe0 || tag == 0xc0 || tag == 0xc2 || tag == 0xc3: // small integers, nil and booleans
	case tag <= 0x8f:
		item.children = 2 * (tag - 0x80)
	case tag <= 0x9f:
		item.children = tag - 0x90
	case tag <= 0xbf:
		item.bytes, item.text = tag-0xa0, true
	case tag == 0xc1: // never used
		ok = false
	case tag <= 0xc6: // bytes
		item.bytes = length(1 << (tag - 0xc4))
	case tag <= 0xc9: // extensions, which have a type byte
		item.bytes = length(1<<(tag-0xc7)) + 1
	case tag <= 0xcb: // floats
		item.bytes = 4 << (tag - 0xca)
	case tag <= 0xd3: // unsigned integers, then signed ones
		item.bytes = 1 << ((tag - 0xcc) % 4)
	case tag <= 0xd8: // extensions of a fixed length
		item.bytes = 1<<(tag-0xd4) + 1
	case tag <= 0xdb:
		item.bytes, item.text = length(1<<(tag-0xd9)), true
	case tag <= 0xdd:
		item.children = length(2 << (tag - 0xdc))
	default:
		item.children = 2 * length(2<<(tag-0xde))
	}
	return item, ok
}
