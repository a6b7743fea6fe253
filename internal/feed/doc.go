// Package feed tells other systems of every committed change, once and in order.
//
// A writer stores its events in its own transaction, as a row of event_writes. Such a row is called a write.
// The row takes its id from a sequence while the products' rows are locked. So of two writes to one product, the
// earlier write has the lower id, and is visible first.
//
// Those ids cannot be a cursor. Writes to different products commit in any order, so a reader would skip a low id that
// commits late. Events therefore get their positions after they have committed.
//
// A publisher takes the unpublished writes that it can see, in order of id. It gives each write a small row of
// event_batches, which numbers the write's events from the last position on. The events stay in event_writes.
// One publisher runs at a time. Writers share no lock, and a stuck writer is simply not seen yet.
//
// event_pending has the ranges of ids in which a publisher looks for writes. The ranges cover all ids above the highest
// published id, and the lower ids that a publisher has skipped. The writer of a skipped id was still running, or had
// rolled back. That writer took its transaction id before its write's id, and so before the publisher took its own
// transaction id. The publisher's transaction id is the range's horizon. Once every transaction up to the horizon has
// ended, a publisher searches the range once more and drops it.
//
// In the tables whose rows it replaces, a publisher reads only the highest end of the index. So the publisher reads no
// dead rows, even while an old snapshot keeps them from being vacuumed.
//
// Positions are stored numbers, so they outlive a restart, a failover, and a dump and restore.
package feed
