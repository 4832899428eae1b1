// Package intent names the reasons for which a key is handed to the refresher. The reason says what is wanted, and
// the gate in package judge says what is allowed.
package intent

// Reason is why a key is handed over.
type Reason int

// The reasons.
const (
	// Due is for an entry that is about to expire. It is refreshed if that is still so.
	Due Reason = iota
	// Deleted is for a key that has gone. It is filled if it is still absent.
	Deleted
	// Changed is for a key whose row may have changed since Stoker wrote it. The entry is refreshed only
	// if it still holds what Stoker wrote, and filled if it is absent.
	Changed
	// Prewarm is for a key that should be cached. It is filled if it is absent.
	Prewarm
	// Overwrite is Prewarm that also refreshes the entries that exist.
	Overwrite
	// Asked is for a key that someone has named. It is refreshed or filled, with a null marker if need be.
	Asked
	// Committed is for a key whose row the log has shown to change. It is refreshed if it exists.
	Committed
	// Resync is Committed for a key whose row may have changed unseen.
	Resync
	// Repair is Asked for a key that an audit found wrong, and nobody named.
	Repair
	// Withdraw is for a key that Stoker may have filled in a format that has since been contradicted. It is
	// deleted if it holds what Stoker would write.
	Withdraw
	// Promote is for a hot key. It is wrapped in an envelope if it could then be refreshed.
	Promote
)

// Stale reports whether an entry may hold an old row, and so cannot wait for its lock or be left as it is.
func (r Reason) Stale() bool { return r == Committed || r == Resync }

// Refreshes reports whether an entry that exists may be replaced.
func (r Reason) Refreshes() bool { return r != Deleted && r != Prewarm }

// Fills reports whether a key that is absent may be created.
func (r Reason) Fills() bool { return r != Due && r != Withdraw && r != Promote && !r.Stale() }

// Reforms reports whether an entry in a form that its app does not read is given the configured one.
func (r Reason) Reforms() bool { return r == Asked || r == Overwrite || r == Repair }

// Marks reports whether an absent key without a row gets a null marker. A deleted key that is cold gets
// none, since the marker's expiry would look like another delete, for ever.
func (r Reason) Marks(hot bool) bool { return r == Asked || r == Deleted && hot }
