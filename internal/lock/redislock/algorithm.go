// Package redislock implements the usual lock on one Redis: SET key owner NX PX ttl.
//
// Exclusion: each lock key is a Redis key, and only one caller can create it. Renewal and release touch a key only
// if its value is still the caller's owner id. So a holder whose key has expired cannot renew or delete the next
// holder's key, or a key that another program has set.
//
// Fencing token: INCR of one counter, in the script that sets the keys.
//
// Breaks when: the holder stalls past the TTL, a replica that lacks the key is
// promoted, Redis restarts empty or evicts the key, or Redis's clock jumps.
//
// Each script is appended to preamble.lua, which defines the variables and helper functions that the script uses.
// Package keylock explains how callers wait, and what tries, marks and notices are.
package redislock

// acquireScript acquires all the keys or none. On the last try, it acquires whichever keys are free. If go-redis
// resends the script after a lost reply, the script finds keys that already have the caller's owner id, and counts them
// as acquired.
var acquireScript = newScript(`
	local acquired = {}
	for _, i in ipairs(availableLocks()) do
		if redis.call('SET', KEYS[i], owner, 'NX', 'PX', ttl)
			or (holders[i] == owner and redis.call('PEXPIRE', KEYS[i], ttl)) then
			acquired[#acquired + 1] = i
		end
	end
	if willRetry and #acquired < lockCount then
		deleteLocks(acquired)
		storeMark()
		return reply({}, 0, expiryOfBlocker())
	end
	removeMark()
	return reply(acquired, #acquired > 0 and redis.call('INCR', counterKey))`)

// renewScript resets the TTL of the keys that still belong to the owner. It also raises the token counter to minToken,
// which package redlock uses to store a fencing token on a majority of its servers.
var renewScript = newScript(`
	local kept = ownLocks()
	for _, i in ipairs(kept) do
		redis.call('PEXPIRE', KEYS[i], ttl)
	end
	return reply(kept, raiseCounter())`)

// releaseScript deletes the keys that still belong to the owner, and notifies the waiters.
// A Redlock waiter that did not get a majority also runs this script, to release its keys but keep its mark.
var releaseScript = newScript(`
	local freed = deleteLocks(ownLocks())
	if willRetry then
		storeMark()
	else
		freed = freed + removeMark()
	end
	if freed > 0 then redis.call('PUBLISH', channel, notice .. blockedWaitersSuffix()) end
	return reply({})`)
