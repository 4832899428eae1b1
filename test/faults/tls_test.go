//go:build faults

package faults

import (
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func newCertificates(t *testing.T) servers.Certificates {
	certs, err := servers.NewCertificates(t.TempDir())
	testenv.Must(t, err)
	return certs
}

// distrusts checks that a command refuses a server whose certificate another authority signed.
func (w *world) distrusts(certs *servers.Certificates) {
	certs.CAFile = newCertificates(w.t).CAFile
	p := testenv.Start(w.t, nil, "refresh", "product:1", "--config", w.configure(w.access.Addresses[0], w.databaseAddr()))
	if code := p.Wait(); code != 1 || p.Logged("certificate") == 0 {
		w.t.Errorf("with the wrong authority: exit code %d and %q", code, p.Stderr)
	}
}

// unusedKey is one whose lock neither the daemon nor the app takes, which would fail a refresh by hand.
const unusedKey = "product:0"

// Every connection is cut, and has to shake hands and log in again.
func TestRedisTLSConnectionsCut(t *testing.T) {
	each(t, topologies, func(t *testing.T, topology redisconn.Topology) {
		w, _ := start(t, setup{topology: topology, redisTLS: newCertificates(t), restore: true})
		for _, node := range w.nodes {
			w.do(node, "CLIENT", "KILL", "USER", "stoker")
		}
		w.check()
		w.command("refresh", unusedKey)
		w.command("bloom", "rebuild")
		w.distrusts(&w.redisTLS)
	})
}

// The server lets the daemon's user in only with a client certificate. The proxy cannot read the
// queries, so no write races a load and the budget goes unchecked.
func TestMySQLTLSRestart(t *testing.T) {
	t.Parallel()
	certs := newCertificates(t)
	server := ownMySQL(t, certs.MySQLArgs()...)
	w, _ := start(t, setup{server: server, mysqlTLS: certs})
	testenv.Must(t, server.Restart())
	w.check()
	w.command("refresh", unusedKey)
	w.distrusts(&w.mysqlTLS)
}
