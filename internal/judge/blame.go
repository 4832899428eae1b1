package judge

// IsWrong reports whether a reader of the entry gets something else than its source has.
func (f Finding) IsWrong() bool { return f.Verdict == Stale || f.Verdict == Orphaned }

// WasProven reports whether the app's own entries have ever borne the format out.
func (v Evidence) WasProven() bool { return v.Plain || v.Envelopes }

// Compares reports whether the source makes the values that the app caches, so that an entry which differs is wrong. A
// proof that has lapsed still counts, since only deleting the entries that differ shows whether they were old.
func (g Gate) Compares() bool {
	v := g.Evidence
	switch {
	case !g.ks.Loads() || g.ks.AppWrites() || !v.Sampled || v.State == Contradicted:
		return false
	case g.ks.DeletesChanged(): // whose query may be there only to list the ids
		return v.WasProven()
	default:
		return v.Writable() || v.WasProven()
	}
}

// Blame is Compare for a caller that acts on the verdict unasked. It calls an entry wrong only for what a change to its
// row could have done, and never a key that may be the app's for something else.
func (g Gate) Blame(c Case) Finding {
	g.nullIsAbsent = true
	f := g.Compare(c.Entry, c.Row)
	switch {
	case f.Verdict == Unreadable, f.Verdict == Orphaned && !g.mayTouch(c):
		return Finding{Verdict: Skipped}
	case f.Verdict == WrongForm, f.Verdict == Stale && len(g.shared(f.Members)) == 0:
		return Finding{Verdict: Matching}
	}
	return f
}
