// Package feed delivers an event for every committed change to other systems, once and in order.
//
// A writer stores its events in its own transaction, as one or more rows of event_writes. This package calls such a row
// a write. The row takes its id from a sequence while the products' rows are locked. So of two writes to one product,
// the earlier write has the lower id, and becomes visible first.
//
// Those ids cannot serve as a cursor. Writes to different products commit in any order, so a reader would skip a low id
// that commits late. Events therefore get their positions in the feed after they have committed. That step is called
// publishing, and one publishing transaction is called a round.
//
// A publisher reads the unpublished writes that it can see, in order of id. For each write it inserts a small row into
// event_batches, which this package calls a batch. A batch stores the position of the write's last event, and the
// number of its events. The events themselves stay in event_writes. Only one publisher runs at a time. Storing events
// takes no extra lock, so a stuck writer does not delay the events of other writers.
//
// The table event_pending holds the ranges of ids in which unpublished writes may appear: all ids above the highest
// published id, and the gaps below it. For example, if a publisher sees writes 7 and 9, then id 8 stays pending,
// because its writer is either still running or has rolled back. That writer got its transaction id before it took id
// 8, and so before the publisher got its own transaction id. The publisher stores its transaction id with the range, as
// the range's horizon. Once every transaction up to the horizon has ended, no write can appear in the range any more. A
// publisher then searches the range one last time and deletes it.
//
// A publisher keeps replacing the rows of event_pending and event_index_end. Each new row has a higher value in the
// indexed column (round or position) than the row that it replaces, and the publisher reads only the highest entries of
// the index. So it reads no dead rows, even while an old snapshot keeps them from being vacuumed.
//
// Positions are stored in tables, so they survive a restart, a failover, and a dump and restore.
package feed
