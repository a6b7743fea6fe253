// Package pglock implements a lock in a PostgreSQL table: a row for each lock key under a unique index.
//
// Exclusion: an INSERT takes the lock, and a conflict means that the lock is held. A row that has expired by the
// database's clock is taken over. Renewal and release touch only the rows with the caller's owner id.
// Statements take PostgreSQL's row locks in order of key, so they cannot deadlock.
//
// Fencing token: the next value of a sequence, which outlives the rows.
//
// Breaks when: the holder stalls past the TTL, or the database's clock jumps.
// It also breaks when the database crashes or fails over, because the table is unlogged and is then emptied.
//
// Every transaction here commits asynchronously, without waiting for the disk or a standby, so a crash can undo a
// nextval. That is safe, because the fencing tokens are stored in the products' rows in this same database, and the
// write-ahead log is written in order. A crash that undoes a nextval also undoes every write that stored its token.
//
// Package keylock explains how callers wait, and what tries, marks and notices are.
package pglock

// acquireSQL acquires all the keys or none. On the last try, it acquires whichever keys are free. It returns the fields
// of a keylock.Reply, in order.
//
// The column "name" is the lock key. is_live, which a migration defines, is true of a row that has not expired. A row
// also counts as expired if its remaining time exceeds its TTL by more than a second, which happens when the database's
// clock is set back.
const acquireSQL = `
	WITH held AS (
		SELECT l.* FROM unnest(@keys::text[]) AS wanted,
		LATERAL (SELECT * FROM locks WHERE prefix = @prefix AND name = wanted AND is_live(expires_at, ttl) LIMIT 1) l
	), marked AS (
		SELECT unnest(names) AS name FROM lock_marks
		WHERE prefix = @prefix AND since < coalesce(@since::timestamptz, now()) AND is_live(expires_at, ttl)
	), free AS (
		SELECT unnest(@keys::text[]) COLLATE "C" AS name EXCEPT SELECT name FROM held EXCEPT SELECT name FROM marked
	), taken AS (
		INSERT INTO locks (prefix, name, owner, ttl, expires_at)
		SELECT @prefix, name, @owner, @ttl::interval, clock_timestamp() + @ttl::interval FROM free
		WHERE NOT @will_retry::boolean OR (SELECT count(*) FROM free) = cardinality(@keys::text[])
		ORDER BY name
		ON CONFLICT (prefix, name)
		DO UPDATE SET owner = excluded.owner, ttl = excluded.ttl, expires_at = excluded.expires_at
		WHERE NOT is_live(locks.expires_at, locks.ttl)
		RETURNING name
	)
	SELECT array_agg(name),
	       CASE WHEN count(*) > 0 THEN nextval('lease_tokens') ELSE 0 END,
	       coalesce(@since::timestamptz, now()),
	       (SELECT coalesce(min(expires_at) - clock_timestamp(), '0') FROM held),
	       (SELECT coalesce(min(owner), '') FROM held)
	FROM taken`

const renewSQL = `UPDATE locks SET expires_at = clock_timestamp() + ttl WHERE ` + ownRowsCondition

const releaseSQL = `DELETE FROM locks WHERE ` + ownRowsCondition

// ownRowsCondition matches the owner's rows. Like acquireSQL, it uses a lateral join to look up each key in the index
// separately and in order. With "name = ANY (...)", the planner would scan the whole index whenever its statistics say
// that the table is nearly empty, and the index can have many entries of deleted rows.
const ownRowsCondition = `ctid = ANY (ARRAY(
	SELECT l.ctid FROM unnest(@keys::text[]) AS wanted,
	LATERAL (SELECT ctid FROM locks WHERE prefix = @prefix AND name = wanted AND owner = @owner FOR UPDATE) l))`
