//go:build faults

package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

const codes = `
	keyspace "code" {
		key   = "code:<id>"
		ttl   = "1h"
		query = "SELECT id, name FROM code"
		prewarm {}
		follow {}
	}`

// followsCode checks that a daemon caches the one row of the table code under a key, and follows its change.
func (s shop) followsCode(key string) {
	s.t.Helper()
	holds := func(name string) {
		s.t.Helper()
		testenv.Eventually(s.t, key+" to hold "+name, func() bool { return strings.Contains(s.App.Get(s.t.Context(), key).Val(), name) })
	}
	s.says(0, "check")
	d := s.Start("run")
	defer d.Stop()
	holds(`"old"`)
	s.awaitCurrent()
	before := s.record()
	s.DB.Do("UPDATE code SET name = 'new'")
	holds(`"new"`)
	s.awaitCurrent()
	if r := s.record(); r.Keys != before.Keys+1 || r.Resyncs != before.Resyncs {
		s.t.Errorf("the binlog did not name the key: %+v", r)
	}
}

// The servers' tables of these characters differ from the WHATWG's.
func TestCauseAnIDIsInAnotherCharacterSet(t *testing.T) {
	each(t, map[string][2]string{"gb2312": {"X'C2CCA1A4B2E8'", "绿・茶"}, "sjis": {"X'82A0816082A2'", "あ〜い"}}, func(t *testing.T, id [2]string) {
		s := shopOf(t, codes)
		_, charset, _ := strings.Cut(t.Name(), "/")
		s.DB.Session("CREATE TABLE code (id VARCHAR(9) CHARACTER SET "+charset+" PRIMARY KEY, name TEXT)", "INSERT INTO code VALUES ("+id[0]+", 'old')")
		s.followsCode("code:" + id[1])
	})
}

// cure does what the messages about an id's type say.
func (s shop) cure() {
	s.DB.Do("ALTER TABLE code ADD copy VARCHAR(30) AS (CONCAT(id)) STORED, ADD UNIQUE (copy)")
	s.Configure(strings.Replace(codes, "SELECT id", "SELECT copy AS id", 1))
}

func TestCauseAnIDIsAnENUM(t *testing.T) {
	t.Parallel()
	s := shopOf(t, codes)
	s.DB.Session("CREATE TABLE code (id ENUM('s', 'm') PRIMARY KEY, name TEXT)", "INSERT INTO code VALUES ('m', 'old')")
	testenv.Must(t, s.App.Set(t.Context(), "code:m", `{"id":"m","name":"old"}`, time.Hour).Err())
	const cure = "stored generated"
	for command, code := range map[string]int{"check": 1, "prewarm code": 2, "refresh code:m": 2, "inspect code:m": 0, "audit code": 2} {
		if strings.Contains(s.says(code, command, cure), "CAST(") {
			t.Errorf("stoker %s offers a cure that follow refuses", command)
		}
	}
	d := s.Start("run")
	s.awaitStatus(cure)
	d.Stop()
	s.cure()
	s.followsCode("code:m")
}

func TestCauseAnIDIsOverSixtyFourBits(t *testing.T) {
	t.Parallel()
	const id, limit = "184467440737095516160", "over 64 bits"
	s := shopOf(t, codes)
	s.DB.Session("CREATE TABLE code (id DECIMAL(24, 0) PRIMARY KEY, name TEXT)", "INSERT INTO code VALUES (1, 'old'), ("+id+", 'old')")
	testenv.Must(t, s.App.Set(t.Context(), "code:"+id, `{"id":`+id+`,"name":"old"}`, time.Hour).Err())
	for command, code := range map[string]int{"check": 0, "prewarm code": 0, "refresh code:" + id: 1, "inspect code:" + id: 0, "audit code --all": 0} {
		s.says(code, command, limit)
	}
	d := s.Start("run")
	s.awaitCurrent()
	s.DB.Do("UPDATE code SET name = 'changed'")
	testenv.Eventually(t, "the old entry to go", func() bool { return s.App.Exists(t.Context(), "code:"+id).Val() == 0 })
	s.awaitStatus(limit)
	d.Stop()

	s.rows("many", 10)
	s.DB.Do("INSERT IGNORE INTO code SELECT id, '' FROM many")
	s.says(0, "check", limit) // though it is not among the first rows

	s.DB.Session("DELETE FROM code WHERE id <= 1024", "UPDATE code SET name = 'old'")
	s.App.FlushAll(t.Context())
	s.cure()
	s.followsCode("code:" + id)
}
