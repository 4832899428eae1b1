// Package intent is what the workers ask of the refresher: some keys, and a reason. The reason's policy says what is
// wanted, and the gate in package judge says what is allowed.
package intent

import (
	"context"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Submit hands work to the refresher, and returns what became of its keys.
type Submit func(context.Context, Work) (outcome.Counts, error)

// Work is some distinct keys of one keyspace, given in one of three ways, and the reason for handing them over.
type Work struct {
	Keyspace *keyspace.Keyspace
	Why      Reason

	Keys []string
	// Checks is for a caller that needs each key's own outcome, which is recorded there.
	Checks []outcome.Check
	// Rows is for a prewarm that has just read them under Ticket. Reread returns the present answer for the first of them.
	Rows   []source.Row
	Reread func(context.Context) ([]source.Row, error)

	// Ticket, unless it is nil, pays for the queries, so that the work waits neither for the budget nor in a queue.
	Ticket *budget.Ticket
	// Updates, by key, has Committed work use these values and no query. Only the keys that then hold the new one are Known.
	Updates source.Updates
	// Restore has Committed work also fill an absent key, if it is hot or its keyspace has restore = true.
	Restore bool
	// Unnamed says that Committed work has keys which only resemble those that changes named. They may be anything.
	Unnamed bool
}

// Reason is why a key is handed over.
type Reason int

// The reasons.
const (
	// Due is for an entry that is about to expire. It is refreshed if that is still so.
	Due Reason = iota
	// Deleted is for a key that has gone. It is filled if it is still absent.
	Deleted
	// Restored is for a key that may have been filled with an old row: just after a delete, and so perhaps before the app's
	// commit, or by a process that died. The entry is refreshed only if it still holds what Stoker wrote, and filled if it is absent.
	Restored
	// Prewarm is for a key that should be cached. It is filled if it is absent.
	Prewarm
	// Overwrite is Prewarm that also refreshes the entries that exist.
	Overwrite
	// Asked is for a key that someone has named. It is refreshed or filled, with a null marker if need be.
	Asked
	// Repair is Asked for a key that nobody named, and that an audit found wrong after being asked to repair.
	Repair
	// Committed is for a key whose row is known to have changed, as from the log. It is refreshed if it exists.
	Committed
	// Resync is Committed for a key whose row may have changed while the log could not say so.
	Resync
	// Audited is for an entry that an audit has found wrong, with no change to explain it. If that is still so it is
	// deleted, or else refreshed.
	Audited
	// Written is Audited for a key that someone has written a while after its row changed. A plain value is never replaced.
	Written
	// Withdraw is for a key that Stoker may have filled in a format that has since been contradicted. It is
	// deleted if it holds what Stoker would write.
	Withdraw
	// Promote is for a hot key. It is wrapped in an envelope if it could then be refreshed.
	Promote
	// Demote is for a promoted key that has cooled. It is unwrapped, or deleted if it is overdue.
	Demote
	// Retire is Demote for a keyspace that no daemon will fill again. It deletes nothing.
	Retire
	reasons
)

// Policy is what a reason asks for.
type Policy struct {
	// Refreshes says that an entry which exists may be replaced, and Fills that an absent key may be created.
	Refreshes, Fills bool
	// Stale says that the entry may hold an old row. So it waits for no lock, and goes if it cannot be replaced.
	Stale bool
	// Reforms says that an entry in a form that its app does not read is given the configured one.
	Reforms bool
	// Queued says that the keys wait in the refresher's queue, and the caller does not wait for them.
	Queued bool
	// Background says that nobody waits for the work. It comes last at the source, and its deletes are paced.
	Background bool
	// Rewraps says that only the envelope changes, and the value stays.
	Rewraps bool
}

var policies = [reasons]Policy{
	Due:       {Refreshes: true, Queued: true},
	Deleted:   {Fills: true, Queued: true},
	Restored:  {Refreshes: true, Fills: true},
	Prewarm:   {Fills: true},
	Overwrite: {Refreshes: true, Fills: true, Reforms: true},
	Asked:     {Refreshes: true, Fills: true, Reforms: true},
	Repair:    {Refreshes: true, Fills: true, Reforms: true},
	Committed: {Refreshes: true, Stale: true},
	Resync:    {Refreshes: true, Stale: true, Background: true},
	Audited:   {Refreshes: true, Stale: true, Background: true},
	Written:   {Refreshes: true, Stale: true, Background: true},
	Withdraw:  {Refreshes: true, Background: true},
	Promote:   {Rewraps: true},
	Demote:    {Rewraps: true},
	Retire:    {Rewraps: true},
}

// Policy returns what the reason asks for.
func (r Reason) Policy() Policy { return policies[r] }

// Marks reports whether an absent key without a row gets a null marker. A deleted key that is cold gets
// none, since the marker's expiry would look like another delete, for ever.
func (r Reason) Marks(hot bool) bool { return r == Asked || r == Deleted && hot }
