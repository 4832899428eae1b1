package bloomsync

import (
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// importRows inserts n rows, from an id upwards in steps. The products 1 to 250 must exist.
func (f *fixture) importRows(first, step, n int) {
	f.DB.Do("INSERT INTO product SELECT ? + ?*(250*(a.id-1) + b.id-1), '' FROM product a, product b"+
		" WHERE a.id <= 250 AND b.id <= 250 AND 250*(a.id-1) + b.id <= ?", first, step, n)
}

// tendFor runs some passes, none of which is to ask for a rebuild.
func (f *fixture) tendFor(passes int) {
	f.t.Helper()
	for range passes {
		f.tend("")
	}
}

func TestACommitThatAnImportOvertookIsFound(t *testing.T) {
	f := setUp(t, 250)
	f.rebuild()
	f.importRows(252, 1, 12_000)
	f.tend("")
	f.restart()
	f.insert(251)
	f.tend("")
	f.expect(filter.Maybe, 251)
}

func TestACommitThatIsOverAMinuteLateIsFound(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.insert(13)
	f.tend("")
	f.seen["13"] = time.Now().Add(-65 * time.Second)
	f.tend("")
	f.insert(11)
	f.tend("")
	f.expect(filter.Maybe, 11)
	f.expect(filter.Absent, 12)
}

func TestGapsThatABuildPassedOverAreReadAgain(t *testing.T) {
	f := setUp(t, 250)
	f.importRows(1000, 2, 25_000) // as with auto_increment_increment
	f.rebuild()
	f.tendFor(3)
	f.insert(251, 1001, 25_001, 45_001)
	f.tendFor(3)
	f.expect(filter.Maybe, 251, 1001, 25_001, 45_001)
	if added := f.state().Added; added > 4+gapWaitIDs {
		t.Errorf("%d keys were added", added)
	}
}

func TestAGapThatFillsWithManyRowsIsReadToItsEnd(t *testing.T) {
	f := setUp(t, 250)
	f.importRows(1_000_000, 1, gapWaitIDs+1)
	f.rebuild()
	f.importRows(251, 1, 11_000)
	f.tendFor(3)
	f.expect(filter.Maybe, 251, 5000, 11_250)
}

func TestIDsThatAreUsedAgainAreFound(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.DB.Do("DELETE FROM product WHERE id > 8")
	f.rebuild()
	f.insert(9)
	f.tend("")
	f.expect(filter.Maybe, 9)
}

func TestALateCommitReachesAnAppsFilter(t *testing.T) {
	f := setUpApp(t, 250)
	f.importRows(252, 1, 12_000)
	f.rebuild()
	f.insert(251)
	f.tend("")
	f.appGets(filter.Maybe, 251)
}

const textIDs = "SELECT CAST(id AS CHAR) AS id, name FROM product"

func TestNewTextIDsAreFoundWhileThereAreFew(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, products(textIDs, exact), 250)
	f.rebuild()
	f.insert(1000)
	f.tend("")
	f.expect(filter.Maybe, 1000)
	f.expect(filter.Absent, 1001)

	f.importRows(2000, 1, 20_000)
	for range 2 {
		f.rested()
		if _, err := f.Tend(t.Context(), false); err == nil || !strings.Contains(err.Error(), "announced = true") {
			t.Fatalf("got %v", err)
		}
		f.expect(filter.Unfiltered, 2000)
		f.expectReason("announced = true")
		_, err := f.tryRebuild()
		testenv.Must(t, err)
	}
}
