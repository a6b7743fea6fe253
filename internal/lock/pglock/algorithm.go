// Package pglock is the lock in a PostgreSQL table: a row for each lock key under a unique index.
//
// Exclusion: an INSERT takes the lock, and a conflict means that the lock is held. A row that has expired by the
// database's clock is taken over. Renewal and release touch only their owner's rows.
// Rows are taken in order of key, so nobody deadlocks.
//
// Fencing token: the next value of a sequence, which outlives the rows.
//
// Breaks when: the holder stalls past the TTL, or the database's clock jumps.
// It also breaks when the database crashes or fails over, because that empties the table.
//
// No statement here waits for the disk or a standby. That is safe for the fencing tokens, because the products
// store them in this same database, whose log is written in order. A crash that undoes a nextval therefore also
// undoes every write that stored its token.
//
// Package keylock says how callers wait.
package pglock

// acquireSQL takes all the keys or none. On the last try, it takes whichever keys are free.
// It returns the fields of a keylock.Reply: the keys that it took, their token, when the caller began to wait,
// and the expiry and owner of a row that blocked it.
const acquireSQL = `
	WITH held AS (
		SELECT l.* FROM unnest(@names::text[]) AS wanted,
		LATERAL (SELECT * FROM locks WHERE prefix = @prefix AND name = wanted AND is_live(expires_at, ttl) LIMIT 1) l
	), marked AS (
		SELECT unnest(names) AS name FROM lock_marks
		WHERE prefix = @prefix AND since < coalesce(@since::timestamptz, now()) AND is_live(expires_at, ttl)
	), free AS (
		SELECT unnest(@names::text[]) COLLATE "C" AS name EXCEPT SELECT name FROM held EXCEPT SELECT name FROM marked
	), taken AS (
		INSERT INTO locks (prefix, name, owner, ttl, expires_at)
		SELECT @prefix, name, @owner, @ttl::interval, clock_timestamp() + @ttl::interval FROM free
		WHERE NOT @waiting::boolean OR (SELECT count(*) FROM free) = cardinality(@names::text[])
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

const renewSQL = `UPDATE locks SET expires_at = clock_timestamp() + ttl WHERE ` + ownRows

const releaseSQL = `DELETE FROM locks WHERE ` + ownRows

// ownRows selects the owner's rows. It looks up each key by itself and in order, as acquireSQL does.
// With "name = ANY", a planner that knows the table to be nearly empty would scan the whole index,
// including the entries of deleted rows.
const ownRows = `ctid = ANY (ARRAY(
	SELECT l.ctid FROM unnest(@names::text[]) AS wanted,
	LATERAL (SELECT ctid FROM locks WHERE prefix = @prefix AND name = wanted AND owner = @owner FOR UPDATE) l))`
