package binlog

import (
	"context"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/source/budget"
)

// characters has the UTF-8 of the characters of one set that ids have had, by their stored bytes. The server is asked for
// each once, since its tables differ from everyone else's, as in gb2312 and sjis, and an id must be what a query prints.
type characters map[string]string

func isUTF8(charset string) bool {
	return charset == "" || charset == "ascii" || strings.HasPrefix(charset, "utf8")
}

// convert goes as far as the characters are known, and returns the bytes that are left. In no set does one character's
// bytes begin another's.
func (known characters) convert(stored string) (text, rest string) {
	const longest = 4
	var converted strings.Builder
	for n := 1; n <= min(longest, len(stored)); n++ {
		if character, ok := known[stored[:n]]; ok {
			converted.WriteString(character)
			stored, n = stored[n:], 0
		}
	}
	return converted.String(), stored
}

// learnCharacters sees that the characters of an event's ids are known, where they are valid.
func (rule *rule) learnCharacters(ctx context.Context, e *replication.RowsEvent) error {
	for _, c := range rule.columns {
		if c == nil || c.characters == nil || c.Position > int(e.ColumnCount) {
			continue
		}
		for _, row := range e.Rows {
			stored, _ := bytesOf(row[c.Position-1])
			if err := rule.log.learnCharacters(ctx, c, stored); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) learnCharacters(ctx context.Context, c *column, stored string) error {
	for _, rest := c.characters.convert(stored); rest != ""; {
		var found []struct {
			Stored string `db:"original"`
			Text   string `db:"converted"`
		}
		err := l.server.Ask(ctx, budget.Refresh, &found, firstCharacters(c.Charset), hex.EncodeToString([]byte(rest)))
		if err != nil {
			return err
		}
		for _, character := range found {
			c.characters[character.Stored] = character.Text
		}
		_, after := c.characters.convert(rest)
		if after == rest { // they are no character
			break
		}
		rest = after
	}
	return nil
}

// firstCharacters is a query of the first characters of some bytes, which it takes in hexadecimal. The set's name is the server's own.
func firstCharacters(charset string) string {
	const atOnce = 32
	places := "SELECT 1 AS n"
	for n := 2; n <= atOnce; n++ {
		places += " UNION ALL SELECT " + strconv.Itoa(n)
	}
	return "SELECT CAST(c AS BINARY) AS original, CAST(CONVERT(c USING utf8mb4) AS BINARY) AS converted FROM (" +
		"SELECT SUBSTRING(CONVERT(UNHEX(?) USING " + charset + "), n, 1) AS c FROM (" + places + ") AS places) AS split WHERE LENGTH(c) > 0"
}
