package binlog

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// askForClearPassword is a server that has one client switch to mysql_clear_password. It gives all that it is sent.
func askForClearPassword(t *testing.T) (addr string, sent <-chan []byte) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	all := make(chan []byte, 1)
	go func() {
		var got bytes.Buffer
		defer func() { all <- got.Bytes() }()
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		greeting := "\x0a8.0.0\x00" + "\x01\x00\x00\x00" + "12345678\x00" + "\x00\x82\xff\x00\x00\x08\x00\x15" +
			strings.Repeat("\x00", 10) + "123456789012\x00" + "mysql_native_password\x00"
		for i, payload := range []string{greeting, "\xfemysql_clear_password\x00"} {
			_, _ = conn.Write(append([]byte{byte(len(payload)), 0, 0, byte(2 * i)}, payload...))
			var header [4]byte
			_, _ = io.ReadFull(conn, header[:])
			_, _ = io.CopyN(&got, conn, int64(header[0])|int64(header[1])<<8)
		}
	}()
	return listener.Addr().String(), all
}

func TestTheStreamSendsAClearPasswordOnlyIfTheDSNAllowsIt(t *testing.T) {
	f := newFixture(t, testenv.New(t, items), "id INT PRIMARY KEY")
	for _, allowed := range []bool{false, true} {
		addr, sent := askForClearPassword(t)
		f.log.opts.DSN = fmt.Sprintf("app:confidential@tcp(%s)/?allowCleartextPasswords=%v", addr, allowed)
		err := f.log.Try(t.Context())
		if got := bytes.Contains(<-sent, []byte("confidential")); got != allowed {
			t.Errorf("allowCleartextPasswords is %v, and that the password was sent %v", allowed, got)
		}
		if named := strings.Contains(fmt.Sprint(err), "allowCleartextPasswords"); named == allowed {
			t.Errorf("allowCleartextPasswords is %v, and the error %v", allowed, err)
		}
	}
}

func TestAMergeTableIsFollowedUnderEveryName(t *testing.T) {
	const columns = " (id INT PRIMARY KEY, n INT) "
	rig := testenv.New(t, items)
	f := &fixture{Rig: rig, t: t, log: New(rig.MySQL, rig.Config.Database, rig.Config.All)}
	inspect := func(statements ...string) {
		rig.DB.Session(statements...)
		var err error
		f.state, err = f.log.Inspect(t.Context())
		testenv.Must(t, err)
		f.from = f.state.End
	}
	elsewhere := rig.DB.Name + "_far"
	inspect("CREATE DATABASE "+elsewhere, "CREATE TABLE "+elsewhere+".far"+columns+"ENGINE = MyISAM",
		"CREATE TABLE near"+columns+"ENGINE = MyISAM", "CREATE TABLE apart"+columns+"ENGINE = MyISAM",
		"CREATE TABLE item"+columns+"ENGINE = MERGE UNION = (near, "+elsewhere+".far)",
		"CREATE TABLE twin"+columns+"ENGINE = MERGE UNION = (near) INSERT_METHOD = LAST")
	rig.DB.Session("INSERT INTO near VALUES (1, 0)", "INSERT INTO "+elsewhere+".far VALUES (2, 0)", "INSERT INTO twin VALUES (3, 0)",
		"INSERT INTO apart VALUES (4, 0)", "DELETE FROM item WHERE id = 2")
	f.want("1", "2", "3", "2")

	inspect("DROP TABLE item, twin", "RENAME TABLE near TO item", "CREATE TABLE whole"+columns+"ENGINE = MERGE UNION = (item, apart)")
	rig.DB.Session("DELETE FROM whole WHERE id = 1", "DELETE FROM apart")
	f.want("1")
}
