// Package feed tells other systems of every committed change, once and in order.
//
// A writer stores its events in its own transaction, as a row of event_writes, where they stay.
// The row takes its id from a sequence while the products' rows are locked. So of two
// writes to one product, the earlier has the lower id, and is visible first.
//
// Those ids cannot be a cursor: writes to different products commit in any order, and a
// reader would pass over a low id that commits late. So events get their positions after
// they have committed. A publisher takes the unpublished writes that it can see, in order of id,
// and gives each a small row of event_batches, which numbers its events on from the last. One publisher
// runs at a time, but writers share no lock, and a writer that is stuck is simply not seen yet.
//
// event_pending has the ranges of ids in which to look: all above the highest that is published, and those
// below it that were passed over. The writer of such an id is still running, or has rolled back. It took its
// transaction id before its write's id, and so before the publisher that passed it over took one. That publisher's
// transaction id is the range's horizon. Once every transaction up to it has ended, a last look settles the range.
//
// A publisher reads only the highest key of the tables in which it replaces rows. So it meets no dead rows, even
// while an old snapshot keeps them from being vacuumed.
//
// Positions are stored numbers, so they outlive a restart, a failover, and a dump and restore.
package feed
