package refresher

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// memory is a source that is not MySQL.
type memory struct {
	budget *budget.Budget
	values sync.Map // id → value
	loaded func()   // called between a load and its return
}

func (m *memory) BatchSize() int { return source.MaxBatch }

func (m *memory) Budget() *budget.Budget { return m.budget }

func (*memory) Describe(context.Context, *budget.Ticket) (source.Schema, error) {
	return source.Schema{}, nil
}

func (m *memory) Load(ctx context.Context, t *budget.Ticket, ids []string) ([]source.Row, error) {
	defer m.loaded()
	rows := make([]source.Row, len(ids))
	for i, id := range ids {
		rows[i] = source.Row{ID: id, Outcome: source.Absent}
		if value, ok := m.values.Load(id); ok {
			rows[i] = source.Row{ID: id, Outcome: source.Found, Value: value.(string)}
		}
	}
	return rows, t.Spend(ctx)
}

// besideMySQL adds the keyspace "page", whose values come from memory.
func besideMySQL(t *testing.T) (*world, *keyspace.Keyspace, *memory) {
	t.Parallel()
	r := testenv.New(t, products("")+"\n"+strings.ReplaceAll(products(logical+"\nshape = \"value\"\njson = true"), "product", "page"))
	r.Products(1)
	w, pages, m := on(t, r), r.Config.Keyspaces[1], &memory{budget: budget.New(1, 0), loaded: func() {}}
	w.opts.Sources[pages] = m
	w.Refresher = New(w.opts)
	return w, pages, m
}

func TestASourceThatIsNotMySQLGetsTheSameProtocols(t *testing.T) {
	w, pages, m := besideMySQL(t)
	m.values.Store("1", `"old"`)
	m.loaded = sync.OnceFunc(func() { m.values.Store("1", `"new"`) })
	ticket, err := m.budget.Acquire(w.ctx, budget.Refresh)
	testenv.Must(t, err)
	defer ticket.Release()
	w.gives(outcome.Counts{outcome.Filled: 1, outcome.Nulled: 1})(w.Submit(w.ctx, intent.Work{Keyspace: pages, Why: intent.Asked, Keys: []string{"page:1", "page:2"}, Ticket: ticket}))
	w.holds("page:1", codec.Envelope, `"new"`)
	w.holds("page:2", codec.Marker, "")

	m.loaded = func() { w.App.Del(w.ctx, "page:1") }
	w.gives(outcome.Counts{outcome.Changed: 1})(w.Submit(w.ctx, intent.Work{Keyspace: pages, Why: intent.Asked, Keys: []string{"page:1"}, Ticket: ticket}))
	w.holds("page:1", codec.Missing, "")
	if n := w.queries.Load(); n > 0 {
		t.Errorf("MySQL got %d queries", n)
	}
}

func TestOneSourcesBacklogHoldsUpNoOther(t *testing.T) {
	w, pages, m := besideMySQL(t)
	m.values.Store("1", `"new"`)
	w.MySQL.Budget().SetPaused(true)
	w.hot.Store(key(1), true)
	w.restore(w.Keyspace, []string{key(1)})
	w.start()
	w.set("page:1", envelope(`"old"`, -time.Minute), 0)
	w.due(pages, []string{"page:1"})
	w.gives(outcome.Counts{outcome.Refreshed: 1})(w.await(1))
	w.holds("page:1", codec.Envelope, `"new"`)
}
