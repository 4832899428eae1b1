package binlog

import (
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func itemsKeyed(settings string) string {
	return strings.Replace(items, `key = "item:<id>"`, settings, 1)
}

func TestBothImagesOfARowNameAKeyOfSeveralParts(t *testing.T) {
	f := newFixture(t, testenv.New(t, itemsKeyed(`key = "item:<b>:<a>"`)), "a INT UNSIGNED, b VARCHAR(9), v INT, PRIMARY KEY (a, b)")
	f.DB.Do("INSERT INTO item VALUES (4294967295, 'x', 0), (2, 'y:z', 0)")
	f.want(`x:4294967295 :("y:z","2")`)
	f.DB.Do("UPDATE item SET a = 1 WHERE b = 'x'")
	f.want("x:4294967295 x:1")
	f.DB.Session("SET binlog_row_image = MINIMAL", "UPDATE item SET b = 'w' WHERE a = 1", "UPDATE item SET v = 1 WHERE a = 1", "DELETE FROM item WHERE a = 1")
	f.want("x:1 w:1", "w:1", "w:1")
}

func TestAPartThatIsNullNamesNoKeyAndOneThatIsLeftOutNamesAny(t *testing.T) {
	f := newFixture(t, testenv.New(t, itemsKeyed(`key = "item:<a>:<b>"`)), "a INT PRIMARY KEY, b INT")
	f.DB.Do("INSERT INTO item VALUES (1, NULL), (2, 2)")
	f.DB.Do("UPDATE item SET b = IF(a = 1, 5, NULL)")
	f.want("2:2", "1:5 2:2")
	f.DB.Session("SET binlog_row_image = MINIMAL", "UPDATE item SET b = 6 WHERE a = 1")
	f.want("the binlog leaves out b")
}

func TestABinaryPartIsWrittenInItsFormat(t *testing.T) {
	f := newFixture(t, testenv.New(t, itemsKeyed("key = \"item:<a>:<id>\"\nid_format = \"uuid_swapped\"")), "a CHAR(2), id BINARY(16)")
	f.DB.Do("INSERT INTO item VALUES ('ab', x'1026baba6ccd780c95645b8c65600000')")
	f.want("ab:6ccd780c-baba-1026-9564-5b8c65600000")
}
