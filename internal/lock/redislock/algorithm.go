// Package redislock is the lock on one Redis: SET key owner NX PX ttl.
//
// Exclusion: each lock key is a Redis key, and only one caller can create it. Renewal and release touch a key only
// if its value is still the caller's owner id. So a holder whose key has expired cannot harm the next holder,
// nor a key that another program has set.
//
// Fencing token: INCR of one counter, in the script that sets the keys.
//
// Breaks when: the holder stalls past the TTL, a replica that lacks the key is
// promoted, Redis restarts empty or evicts the key, or its clock jumps.
//
// Each script begins with keys.lua, which reads the arguments and keeps the
// waiters' marks. Package keylock says how callers wait.
package redislock

// acquire takes all the keys or none. On the last try, it takes whichever keys are free.
// If the script is resent after a lost reply, it finds its own keys and counts them as taken.
var acquire = newScript(`
	local won = {}
	for _, i in ipairs(takeable()) do
		if redis.call('SET', KEYS[i], owner, 'NX', 'PX', ttl)
			or holders[i] == owner and redis.call('PEXPIRE', KEYS[i], ttl) then
			won[#won + 1] = i
		end
	end
	if waiting and #won < count then
		delete(won)
		leaveMark()
		return reply({}, 0, expiryOfBlocker())
	end
	removeMark()
	return reply(won, #won > 0 and redis.call('INCR', counter))`)

// renew extends the keys that still belong to the owner.
// It also raises the counter to the given token, which is how Redlock writes a token back.
var renew = newScript(`
	local kept = ownLocks()
	for _, i in ipairs(kept) do
		redis.call('PEXPIRE', KEYS[i], ttl)
	end
	return reply(kept, raiseCounter())`)

// release deletes the keys that still belong to the owner, and notifies the waiters.
// A Redlock waiter that did not get a majority also runs this script, to release its keys but keep its mark.
var release = newScript(`
	local freed = delete(ownLocks())
	if waiting then leaveMark() else freed = freed + removeMark() end
	if freed > 0 then redis.call('PUBLISH', channel, notice .. notNext()) end
	return reply({})`)
