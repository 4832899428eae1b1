//go:build faults

package faults

import (
	"cmp"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// The requests of the protocols' steps, on the wire. Tests take product 30 and stock 30 through them.
const (
	lockStep    = `\nproduct:30:updating\r.*\ntake\r`
	loadStep    = `FROM product.* IN \((\d+,)*30[,)]`
	pageStep    = `SELECT \* .* IS NOT NULL ORDER BY .* LIMIT 1001`
	swapStep    = `\neval.*\nproduct:30\r`
	addStep     = `\nset\r\n\$\d+\r\nproduct:30\r`
	ownStep     = `\nsadd\r.*:hot:promoted\r.*\nstock:30\r`
	wrapStep    = `\neval.*\nstock:30\r`
	beginStep   = `:bloom:staging:.*\nbegin\r`
	uploadStep  = `\n1\r\n\$\d+\r\nstoker:\{product\}:bloom:staging:`
	publishStep = `:bloom:staging:.*\npublish\r`
)

// steps bring a daemon to the end of one step of a protocol, and keep it from the next.
var steps = map[string]func(w *world, d *daemon) *trap{
	"refresh locked": func(w *world, d *daemon) *trap {
		return w.refreshUntil(d.redis.holdReply(lockStep), 0)
	},
	"refresh loaded": func(w *world, d *daemon) *trap {
		// The audit and the sample load rows with the same query, and take no lock.
		isLocked := func() bool { return w.app.rdb.Exists(w.ctx, "product:30:updating").Val() > 0 }
		return w.refreshUntil(d.sql.holdReplyIf(loadStep, isLocked), 0)
	},
	"refresh written": func(w *world, d *daemon) *trap {
		return w.refreshUntil(d.redis.holdReply(swapStep), 1)
	},
	"fill loaded": func(w *world, d *daemon) *trap {
		return w.overtakeFill(d)
	},
	"fill written": func(w *world, d *daemon) *trap {
		return w.fillUntil(d, d.redis.holdReply(addStep))
	},
	"fill read again": func(w *world, d *daemon) *trap {
		return w.fillUntil(d, d.redis.holdRequest(swapStep))
	},
	"promotion recorded": func(w *world, d *daemon) *trap {
		return w.promoteUntil(d.redis.holdReply(ownStep), codec.Plain)
	},
	"promotion wrapped": func(w *world, d *daemon) *trap {
		return w.promoteUntil(d.redis.holdReply(wrapStep), codec.Envelope)
	},
	"demotion unwrapped": func(w *world, d *daemon) *trap {
		w.promote()
		await(w.t, func() error { return w.holds(w.stock, "stock:30", codec.Envelope, row(30, 1)) })
		held := d.redis.holdReply(wrapStep)
		w.unpin()
		held.await()
		testenv.Must(w.t, w.holds(w.stock, "stock:30", codec.Plain, row(30, 1)))
		return held
	},
	"rebuild begun":     func(w *world, d *daemon) *trap { return w.rebuildUntil(d.redis.holdReply(beginStep)) },
	"rebuild uploaded":  func(w *world, d *daemon) *trap { return w.rebuildUntil(d.redis.holdReply(uploadStep)) },
	"rebuild published": func(w *world, d *daemon) *trap { return w.rebuildUntil(d.redis.holdReply(publishStep)) },
}

func TestKill9(t *testing.T) {
	each(t, steps, func(t *testing.T, step func(*world, *daemon) *trap) {
		w, d := start(t, setup{proxied: true})
		step(w, d)
		d.kill()
		w.run()
		w.check()
	})
}

// The entry would otherwise hold its old row until it comes due.
func TestKill9BetweenAFillAndItsSecondRead(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{proxied: true})
	steps["fill written"](w, d)
	d.kill()
	w.run()
	await(t, func() error { return w.holds(w.product, "product:30", codec.Envelope, row(30, 2)) })
}

// A daemon that is frozen is not dead: it wakes with old rows in hand, and its locks and leases gone.
func TestDaemonFrozen(t *testing.T) {
	frozen := map[string]string{"in a refresh": "refresh loaded", "in a fill": "fill loaded"}
	each(t, frozen, func(t *testing.T, step string) {
		w, d := start(t, setup{proxied: true})
		held := steps[step](w, d)
		d.Signal(syscall.SIGSTOP)
		w.change(30)
		held.release()
		endure(lease.TTL + 2*time.Second)
		d.Signal(syscall.SIGCONT)
		w.check()
	})
}

func (w *world) holds(ks *keyspace.Keyspace, key string, form codec.Form, value string) error {
	e, err := w.entry(ks, key)
	return cmp.Or(err, expect(e.Form == form && e.Value == value, "%s is %s %s, want %s %s", key, e.Form, e.Value, form, value))
}

// change is an app's write of one of the reserved products.
func (w *world) change(id int) {
	w.db.Do("UPDATE product SET version = version + 1 WHERE id = ?", id)
	testenv.Must(w.t, w.app.rdb.Del(w.ctx, productKey(id)).Err())
}

func (w *world) refreshUntil(held *trap, version int) *trap {
	await(w.t, func() error { return w.plant(30) })
	held.await()
	testenv.Must(w.t, w.holds(w.product, "product:30", codec.Envelope, row(30, version)))
	if w.app.rdb.Exists(w.ctx, "product:30:updating").Val() == 0 {
		w.t.Fatal("the entry is not locked")
	}
	return held
}

// overtakeFill changes a row while a fill's first read of it is on its way.
func (w *world) overtakeFill(d *daemon) *trap {
	held := d.sql.holdReply(pageStep)
	testenv.Must(w.t, w.app.rdb.Del(w.ctx, "product:30").Err())
	w.request(jobs.Prewarm)
	held.await()
	w.change(30)
	return held
}

// fillUntil stops a fill while the old row is cached. Apps read that until the fill is checked.
func (w *world) fillUntil(d *daemon, held *trap) *trap {
	kept := w.app.excuseWrites() // the same fill has other keys
	w.overtakeFill(d).release()
	held.await()
	await(w.t, func() error { return w.holds(w.product, "product:30", codec.Envelope, row(30, 1)) })
	kept()
	w.app.excuse("product:30")
	return held
}

func (w *world) promote() {
	testenv.Must(w.t, w.app.rdb.Set(w.ctx, "stock:30", row(30, 1), time.Hour).Err())
	await(w.t, func() error { return w.pin(w.stock, "stock:30") })
}

func (w *world) unpin() {
	testenv.Must(w.t, hotset.Unpin(w.ctx, w.app.rdb, w.stock.Label, []string{"stock:30"}))
}

// promoteUntil also lets the key cool, so that the half-done promotion has to be undone.
func (w *world) promoteUntil(held *trap, form codec.Form) *trap {
	w.promote()
	held.await()
	testenv.Must(w.t, w.holds(w.stock, "stock:30", form, row(30, 1)))
	w.unpin()
	return held
}

func (w *world) rebuildUntil(held *trap) *trap {
	w.request(jobs.Bloom)
	return held.await()
}
