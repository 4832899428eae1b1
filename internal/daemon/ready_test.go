package daemon

import (
	"net/http"
	"testing"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAnInstanceIsReadyFromItsFirstLoginUntilItDrains(t *testing.T) {
	r := testenv.New(t, keyspaceNamed("product", ""))
	r.Products(1)
	user := r.DB.Name // who does not exist yet
	edit(t, r.Path, "root@", user+"@")
	r.Nodes[0].Kill()
	s := startService(t, r.Path, health.Threshold)
	s.expect("/readyz", http.StatusServiceUnavailable, "connecting to Redis")
	s.expect("/livez", http.StatusOK, "ok")

	testenv.Must(t, r.Nodes[0].Restart())
	s.await("login: failing.*Access denied")
	s.told("not yet logged in to mysql", "Access denied")
	s.awaitAbove("stoker_instances", 0)
	s.expect("/readyz", http.StatusServiceUnavailable, "starting work, and logging in to the database")
	s.expect("/livez", http.StatusOK, "ok")
	sharesWork := func() bool {
		members, err := fleet.GroupOf(r.Config.Keyspaces).Members(t.Context(), r.Store)
		testenv.Must(t, err)
		return len(members) > 0
	}
	if sharesWork() {
		t.Error("an instance that cannot log in would be handed primaries")
	}

	// A new version is often rolled out during a pause.
	testenv.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{By: "me"}))
	s.await("work is paused")
	r.DB.Session("CREATE USER "+user, "GRANT SELECT ON "+r.DB.Name+".* TO "+user)
	s.awaitAnswer("/readyz", http.StatusOK, "ok")
	testenv.Eventually(t, "it to take its share", sharesWork)

	s.logging.Lock() // which holds up the stop
	defer s.logging.Unlock()
	s.terminate()
	s.told("STOPPING=1")
	s.expect("/readyz", http.StatusServiceUnavailable, "stopping")
	s.expect("/livez", http.StatusOK, "ok")
}
