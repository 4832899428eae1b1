package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestKeysWithPartsUseTheDaemonsFilterAndTTLs(t *testing.T) {
	w := priceWorld(t, "bloom { false_positive_rate = 0.000001 }")
	w.startDaemon()
	w.awaitFilter()
	var told testenv.Buffer
	c := w.prices(complaints(&told))
	w.wantCents(c, "a", "b:c", 1)
	w.wantCents(c, "z", "tea", 4)
	if ttl := w.ttl("price:z:tea"); ttl < 9*time.Hour || told.String() != "" {
		t.Errorf("the entry lasts %v, and OnError was told %q", ttl, &told)
	}

	cup := w.id(c, "z", "cup")
	if _, err := c.Get(t.Context(), cup); !errors.Is(err, client.ErrNotFound) || c.Stats().Rejections != 1 {
		t.Errorf("got %v, with %+v", err, c.Stats())
	}
	w.DB.Do("INSERT INTO price VALUES ('z', 'cup', 5)")
	testenv.Must(t, c.Added(t.Context(), cup))
	w.wantCents(c, "z", "cup", 5)
}

func TestAReportedKeyWithPartsIsPromotedAndServedLocally(t *testing.T) {
	w := priceWorld(t, "hotkey {\nsampler = \"reports\"\nmin_qps = 5\n}")
	w.startDaemon()
	c := w.prices(localFor(time.Hour))
	id := w.id(c, "a", "b:c")
	stop := repeat(t, 1, func(ctx context.Context) { _, _ = c.Get(ctx, id) })
	w.awaitForm("price:a:b:c", codec.Envelope)
	testenv.Eventually(t, "local hits", func() bool { return c.Stats().LocalHits > 0 })
	stop()

	w.DB.Do("UPDATE price SET cents = 10 WHERE cents = 1")
	w.wantCents(c, "a", "b:c", 1)
	testenv.Must(t, c.Invalidate(t.Context(), id))
	w.wantCents(c, "a", "b:c", 10)
}
