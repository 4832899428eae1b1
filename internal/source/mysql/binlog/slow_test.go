package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// staller is a collector that stops at some ids.
type staller struct {
	collector
	at    []string
	stall func()
}

func (s *staller) Change(ctx context.Context, c source.Change) error {
	if slices.ContainsFunc(c.IDs, func(id string) bool { return slices.Contains(s.at, id) }) {
		s.stall()
	}
	return s.collector.Change(ctx, c)
}

func TestAStreamThatIsDroppedAsSlowGoesOnInTheMiddleOfItsTransaction(t *testing.T) {
	f := newFixture(t, ownServer(t), "id INT PRIMARY KEY, pad MEDIUMBLOB")
	f.log.stallLimit = 2 * time.Second
	const rows = 120 // of 1 MB, which is far more than the sockets hold
	statements, want := []string{"INSERT INTO item VALUES (0, '')", "BEGIN"}, []string{"0"}
	for id := 1; id <= rows; id++ {
		statements = append(statements, fmt.Sprintf("INSERT INTO item VALUES (%d, REPEAT('x', 1000000))", id))
		want = append(want, fmt.Sprint(id))
	}
	f.DB.Session(append(statements, "COMMIT", "INSERT INTO item VALUES (-1, '')")...)
	want = append(want, "-1")

	end, err := f.log.End(t.Context())
	testenv.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stalled, dropped := make(chan struct{}), make(chan struct{})
	s := &staller{collector: collector{until: end, stop: stop}, at: []string{"2", "60"}, stall: func() {
		stalled <- struct{}{}
		<-dropped
	}}
	result := make(chan error, 1)
	go func() { result <- f.log.Read(ctx, f.from, f.state.Coverage, s) }()
	for range s.at {
		select {
		case <-stalled:
		case err := <-result:
			t.Fatal(err)
		}
		testenv.Eventually(t, "the server to drop the stream", func() bool {
			var streams int
			testenv.Must(t, f.DB.Get(&streams, "SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"))
			return streams == 0
		})
		dropped <- struct{}{}
	}
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	var got []string
	for _, c := range s.changes {
		got = append(got, c.IDs...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the ids %q", got)
	}
}
