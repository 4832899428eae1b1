package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	// A pass over a small cache begins no more often than this: where the log is followed, and elsewhere.
	followedEvery   = 10 * time.Second
	unfollowedEvery = time.Minute
	// followedGrace outlasts the follower's last recheck, which puts right what a slow reader has set.
	followedGrace = 5500 * time.Millisecond
	saveEvery     = 5 * time.Second
	// While most entries differ and none of the app's has matched, the query may be at fault. Only so many are then repaired.
	doubtfulAtOnce    = 500
	doubtfulPerSecond = 10
)

var firstHurries = timing.Backoff{First: followedEvery, Longest: time.Hour}

// passes is the continuous audit of one keyspace on one shard.
type passes struct {
	*audit
	parent  *Continuous
	subject Subject
	shard   redisconn.Shard
	log     hclog.Logger
	stripe  *stripe
	ready   func() // called once it has asked for the first sweep, or will not

	record  record
	known   bool   // the record has been read
	using   method // in the stripe under way; nothing between stripes
	saved   time.Time
	width   uint64        // of the next stripe
	owed    time.Duration // the rest that the loads of this turn call for
	started time.Time

	hurried  bool           // this pass goes at full pace
	hurries  timing.Backoff // between such passes, while they keep finding wrong entries
	doubtful *rate.Limiter
}

func (c *Continuous) newPasses(s Subject, sh redisconn.Shard) *passes {
	p := &passes{
		parent: c, subject: s, shard: sh, log: c.Log.With("keyspace", s.Keyspace.Label), width: allKeys, started: time.Now(),
		stripe:   &stripe{shared: &c.usage, ready: make(chan struct{}, 1)},
		hurries:  firstHurries,
		doubtful: rate.NewLimiter(doubtfulPerSecond, doubtfulAtOnce),
	}
	p.audit = begin(Options{
		Store: c.Store, Keyspace: s.Keyspace, blameGate: s.Gate, withRows: &withRows{},
		loaded: func(rows int, took time.Duration) { p.owed += p.restAfter(rows, took) },
	})
	if p.isFollowed() {
		p.grace = followedGrace
	}
	return p
}

func (p *passes) isFollowed() bool { return p.subject.Explains != nil }

// repairs reports whether wrong entries are put right. Where no log is followed, the cache may be ahead of the database.
func (p *passes) repairs() bool {
	return p.isFollowed() || p.Keyspace.Audit != nil && p.Keyspace.Audit.Repair
}

// isFirst reports whether no whole pass has ended, so that the entries are as the app left them.
func (p *passes) isFirst() bool { return p.record.Last.Ended.IsZero() }

// method is what a pass can find out.
type method int

const (
	nothing method = iota
	byValues
	byRows // only whether an entry's row exists
)

func (p *passes) method() method {
	switch gate := p.subject.Gate(); {
	case gate.CanJudgeValues():
		return byValues
	case p.Keyspace.DeletesChanged() && gate.Evidence.Sampled && gate.Evidence.Basis != judge.ByIDs:
		return byRows
	default:
		return nothing
	}
}

// next audits one stripe, and returns the wait before the next. After a failure it goes on with the same stripe, which
// in a large cache is most of an hour's work.
func (p *passes) next(ctx context.Context) (time.Duration, error) {
	defer p.ready()
	if p.using == nothing {
		if wait, err := p.beginStripe(ctx); wait > 0 || err != nil {
			p.stripe.finishing.Store(false)
			return wait, err
		}
	}
	p.ready()
	upTo, err := p.drain(ctx)
	if err != nil && !errors.Is(err, errBeginAgain) {
		return 0, err
	}
	p.using = nothing
	p.stripe.want(0, 0)
	if from := p.record.From; upTo > from {
		p.record.From, p.width = upTo, min(2*max(upTo-from, p.width/4), allKeys)
	}
	if p.record.From == allKeys {
		p.endPass(p.Store.Now())
	}
	return 0, p.save(ctx)
}

// beginStripe asks for the next sweep's entries, or returns how long it is until that is worth doing.
func (p *passes) beginStripe(ctx context.Context) (wait time.Duration, err error) {
	using := p.method()
	if using == nothing {
		return loop.Tick, nil
	}
	if !p.known || p.record.RowsOnly != (using == byRows) {
		if err := p.readRecord(ctx, using == byRows); err != nil {
			return 0, err
		}
	}
	if wait := p.waitToBegin(); wait > 0 {
		return wait, nil
	}
	p.Source, p.RowsOnly = p.subject.Source, using == byRows
	if p.RowsOnly {
		p.Source = p.subject.Rows(ctx)
	}
	if p.Source == nil {
		return followedEvery, nil
	}
	if r := &p.record; r.Current.Began.IsZero() {
		r.Current.Began = p.Store.Now()
		r.Apart = r.Current.Began.Sub(cmp.Or(r.Last.Began, r.Current.Began))
	}
	p.using = using
	p.stripe.want(p.record.From, p.width)
	p.stripe.finishing.Store(false)
	if p.hurried {
		p.parent.Hurry(p.shard)
	}
	return 0, nil
}

func (p *passes) readRecord(ctx context.Context, rowsOnly bool) (err error) {
	p.record, err = loadRecord(ctx, p.Store, p.shard, p.Keyspace.Label)
	if p.record.Settings != p.subject.Settings || p.record.RowsOnly != rowsOnly {
		p.record = record{Settings: p.subject.Settings, RowsOnly: rowsOnly, Periods: p.record.Periods}
	}
	if rowsOnly { // such a pass goes by the one before it, which no record holds
		p.record.Last, p.record.Current, p.record.From, *p.withRows = span{}, span{}, 0, withRows{}
	}
	p.known, p.hurried = err == nil, p.isFollowed() && p.isFirst()
	return err
}

// waitToBegin returns how long it is until a pass is worth beginning, or going on with.
func (p *passes) waitToBegin() time.Duration {
	sinceLast := p.Store.Now().Sub(p.record.Last.Began)
	switch {
	case p.hurried:
		return 0
	case !p.isFollowed():
		return unfollowedEvery - min(sinceLast, time.Since(p.started))
	default:
		return followedEvery - sinceLast
	}
}

// errBeginAgain ends a stripe early: its pass is to begin again at full pace, or by another method.
var errBeginAgain = errors.New("the stripe was given up")

// drain compares the entries of the stripe as its sweep reads them, and returns the hash up to which it has had them all.
func (p *passes) drain(ctx context.Context) (upTo uint64, err error) {
	for {
		waiting, over, upTo := p.stripe.state()
		nextSuspect := cmp.Or(p.suspects.Next(), time.Now().Add(time.Hour))
		switch {
		case p.method() != p.using:
			return 0, errBeginAgain
		case !nextSuspect.After(time.Now()):
			err = p.confirm(ctx)
		case waiting > 0 && p.suspects.Len() < maxSuspects:
			err = p.inTurn(ctx, func() error { return p.compareSome(ctx) })
			p.note(Tally{})
		case over && waiting == 0 && p.suspects.Len() == 0:
			return upTo, nil
		default:
			select {
			case <-p.stripe.ready:
			case <-time.After(time.Until(nextSuspect)):
			case <-ctx.Done():
			}
		}
		if err == nil && time.Since(p.saved) > saveEvery {
			err = p.save(ctx)
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return 0, err
		}
	}
}

// compareSome makes the first comparison of a batch of the stripe. If that fails, the batch waits for another try.
func (p *passes) compareSome(ctx context.Context) error {
	batch := p.stripe.take(p.Source.BatchSize())
	err := p.first(ctx, slices.Clone(batch))
	if err != nil {
		p.stripe.putBack(batch)
	}
	return err
}

// inTurn runs work that loads rows. At rest it first waits for its share of the source.
func (p *passes) inTurn(ctx context.Context, work func() error) (failure error) {
	run := func() time.Duration {
		p.owed = 0
		failure = work()
		return p.owed
	}
	if p.hurried {
		run()
		return failure
	}
	return cmp.Or(p.parent.shareOf(p.Source.Budget()).do(ctx, run), failure)
}

// note moves what the comparisons have counted to the record.
func (p *passes) note(found Tally) {
	found.Checked = p.report.Read() - p.report.Skipped
	p.report = newReport()
	p.record.note(found, p.Store.Now())
}

// confirm compares some suspects again, and repairs those that are still wrong.
func (p *passes) confirm(ctx context.Context) error {
	anyMatched := p.record.Current.Checked > p.record.Current.Wrong || p.record.Last.Checked > p.record.Last.Wrong
	p.mayBeVolatile = !anyMatched && !p.subject.Gate().Evidence.WasProven()
	var wrong []string
	err := p.inTurn(ctx, func() (err error) {
		wrong, err = p.second(ctx)
		return err
	})
	if len(wrong) == 0 {
		p.note(Tally{})
		return err
	}
	found := Tally{Wrong: len(wrong), Example: wrong[0]}
	var repaired int
	if p.repairs() && err == nil {
		repaired, err = p.repair(ctx, wrong, &found)
	}
	if err != nil { // so the pass cannot end without them
		p.stripe.putBack(unread(wrong))
	}
	p.note(found)
	if found.Unexplained > 0 && p.record.Current.Unexplained == found.Unexplained {
		p.log.Warn("the audit has found wrong entries that no change explains", "example", hclog.Quote(found.Example))
	}
	err = cmp.Or(err, p.save(ctx))
	if found.Unexplained > 0 && repaired > 0 && !p.hurried && !p.hurries.Waiting(time.Now()) {
		p.hurried, p.record.From, p.width = true, 0, allKeys // whatever the log missed may have made any entry wrong
		return errors.Join(err, errBeginAgain)
	}
	return err
}

// repair hands wrong entries to the refresher, and adds to a tally how that went.
func (p *passes) repair(ctx context.Context, wrong []string, found *Tally) (repaired int, err error) {
	if p.RowsOnly {
		// Their rows are known to have gone. That raises no alarm, since the follower may have deleted the key, and the app
		// have cached "not found" there since.
		counts, err := p.parent.Submit(ctx, intent.Work{Keyspace: p.Keyspace, Why: intent.Committed, Keys: wrong})
		return repairedOf(counts), err
	}
	why, isOnItsWay := intent.Audited, false
	if p.isFollowed() {
		if isOnItsWay, err = p.subject.Explains(ctx, p.Store.Now().Add(-p.grace)); err != nil {
			return 0, err
		}
		if isOnItsWay && !p.Keyspace.DeletesChanged() { // so the follower or a resync would have refreshed it
			why = intent.Resync
		}
	}
	soFar := p.record.Current
	if mostDiffer := 2*(soFar.Wrong+len(wrong)) > soFar.Checked+len(wrong); mostDiffer && !p.subject.Gate().Evidence.WasProven() {
		wrong = wrong[:min(len(wrong), int(p.doubtful.Tokens()))]
		p.doubtful.AllowN(time.Now(), len(wrong))
	}
	counts, err := p.parent.Submit(ctx, intent.Work{Keyspace: p.Keyspace, Why: why, Keys: wrong})
	repaired = repairedOf(counts)
	if p.isFollowed() {
		found.Left = found.Wrong - repaired - counts[outcome.NotDue]
	}
	if p.isFollowed() && !isOnItsWay && !p.isFirst() && !p.Keyspace.Polls() { // polling leaves every delete to the audit
		found.Unexplained = found.Wrong
	}
	return repaired, err
}

// endPass decides the pace of the next. That stays full until a pass finds nothing, with growing waits if each does.
func (p *passes) endPass(now time.Time) {
	r := &p.record
	r.Current.Ended = now
	r.Last, r.Current, r.From = r.Current, span{}, 0
	p.withRows.endPass()
	switch {
	case r.Last.Unexplained == 0:
		p.hurried = false
		p.hurries.Reset()
	case p.hurried:
		p.hurried = p.hurries.Fail(time.Now()) <= p.hurries.First // the first is followed at once by one that checks it
	}
}

func (p *passes) save(ctx context.Context) error {
	p.saved = time.Now()
	if p.parent.DryRun || ctx.Err() != nil {
		return nil
	}
	return p.record.save(ctx, p.Store, p.shard, p.Keyspace.Label)
}
