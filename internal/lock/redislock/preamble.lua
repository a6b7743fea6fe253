-- The preamble of the scripts in algorithm.go. Package keylock explains marks, notices and tags.
--
-- KEYS has the Redis key of each lock, then the hash of marks, then the counter of fencing tokens. The functions below
-- refer to a lock by its index in KEYS.
local lockCount = #KEYS - 2
local marksKey = KEYS[lockCount + 1]
local counterKey = KEYS[lockCount + 2]

-- keylock.Request explains most of the arguments.
local owner = ARGV[1]
local ttl = ARGV[2] -- in milliseconds
local waiter = ARGV[3]
local markTTL = tonumber(ARGV[4]) -- in milliseconds
local willRetry = ARGV[5] == '1'
local waitingSince = tonumber(ARGV[6]) -- in microseconds; 0 on the first try
local minToken = ARGV[7] -- the value for raiseCounter; 0 except in Redlock's write-back
local channel = ARGV[8]
local notice = ARGV[9]

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
if waitingSince == 0 then waitingSince = now end

-- holders[i] is the owner id of lock i, or false if the lock is free. If another program has stored a value that is not
-- a string there, MGET also reports false, but SET NX still fails, so the lock is not acquired.
local holders = redis.call('MGET', unpack(KEYS, 1, lockCount))

-- ownLocks returns the indexes of the locks that belong to the owner.
local function ownLocks()
  local own, n = {}, 0
  for i = 1, lockCount do
    if holders[i] == owner then
      n = n + 1
      own[n] = i
    end
  end
  return own
end

-- deleteLocks deletes the locks with the given indexes, and returns how many it deleted.
local function deleteLocks(locks)
  if #locks == lockCount then return redis.call('DEL', unpack(KEYS, 1, lockCount)) end
  local keys = {}
  for n, i in ipairs(locks) do keys[n] = KEYS[i] end
  return #keys > 0 and redis.call('DEL', unpack(keys)) or 0
end

-- All marks are stored in one hash, so a refused try costs one write however many keys it marks. The field is the
-- waiter's id. The value is "waitingSince expiresAt tag tag ...", with both times in microseconds.
--
-- ownTags returns the tags of this request's keys, each preceded by a space. It takes them from the notice, which has
-- the form "sender tag tag ...".
local function ownTags() return string.match(notice, ' .*') end

local function storeMark()
  redis.call('HSET', marksKey, waiter, string.format('%d %d', waitingSince, now + markTTL * 1000) .. ownTags())
  redis.call('PEXPIRE', marksKey, markTTL)
end

-- removeMark deletes this waiter's mark, and returns the number of marks deleted: 1 or 0.
local function removeMark() return redis.call('HDEL', marksKey, waiter) end

-- otherMarks returns the unexpired marks of the other waiters, and deletes expired marks. A mark lasts less than a
-- second, so one that expires over a second from now was stored before the server's clock was set back. Such a mark is
-- deleted too.
local function otherMarks()
  local all, live = redis.call('HGETALL', marksKey), {}
  for f = 1, #all, 2 do
    local markSince, expiresAt, tagsStart = string.match(all[f + 1], '^(%d+) (%d+)()')
    if tonumber(expiresAt) <= now or tonumber(expiresAt) > now + 1000000 then
      redis.call('HDEL', marksKey, all[f])
    elseif all[f] ~= waiter then
      live[#live + 1] = {waiter = all[f], waitingSince = tonumber(markSince), tags = string.sub(all[f + 1], tagsStart)}
    end
  end
  return live
end

-- markedEarlier returns a table whose element i is true if an earlier waiter has marked lock i.
local function markedEarlier()
  local wanted, marked = {}, {}
  for _, mark in ipairs(otherMarks()) do
    if mark.waitingSince < waitingSince then
      for tag in string.gmatch(mark.tags, '%S+') do wanted[tag] = true end
    end
  end
  if next(wanted) then -- The table is not empty.
    for tag in string.gmatch(ownTags(), '%S+') do marked[#marked + 1] = wanted[tag] or false end
  end
  return marked
end

-- blockedWaitersSuffix returns the text to append to a notice: a semicolon, and the ids of the waiters that are blocked
-- by an earlier waiter's mark.
local function blockedWaitersSuffix()
  local live, wanted, behind = otherMarks(), {}, {}
  table.sort(live, function(a, b) return a.waitingSince < b.waitingSince end)
  for _, mark in ipairs(#live > 1 and live or {}) do -- A single waiter cannot be blocked by a mark.
    local blocked = false
    for tag in string.gmatch(mark.tags, '%S+') do
      blocked = blocked or wanted[tag]
      wanted[tag] = true
    end
    if blocked then behind[#behind + 1] = mark.waiter end
  end
  return ';' .. table.concat(behind, ' ')
end

-- availableLocks returns the indexes of the locks that the owner already holds, or that are free and have no earlier
-- waiter's mark. If the caller will retry, the result has all the locks or none.
local function availableLocks()
  for i = 1, lockCount do
    if willRetry and holders[i] and holders[i] ~= owner then return {} end
  end
  local marked, free, n = markedEarlier(), {}, 0
  for i = 1, lockCount do
    if holders[i] == owner or (not holders[i] and not marked[i]) then
      n = n + 1
      free[n] = i
    end
  end
  if willRetry and n < lockCount then return {} end
  return free
end

-- expiryOfBlocker finds the first lock that another owner holds, and returns the milliseconds until that lock has
-- expired. It returns 0 if the lock has no expiry, and nothing if there is no such lock.
--
-- Node.runScript appends ";ttl=" and the owner's TTL to each owner id. If a lock has more time left than that TTL, the
-- server's clock was set back after the lock was acquired. The lock would then outlive a dead holder for too long, so
-- its remaining time is reset to the TTL.
local function expiryOfBlocker()
  for i = 1, lockCount do
    if holders[i] and holders[i] ~= owner then
      local timeLeft = redis.call('PTTL', KEYS[i])
      local holderTTL = tonumber(string.match(holders[i], ';ttl=(%d+)$'))
      if holderTTL and timeLeft > holderTTL and redis.call('PEXPIRE', KEYS[i], holderTTL) then timeLeft = holderTTL end
      return timeLeft + 1
    end
  end
end

-- raiseCounter sets the token counter to minToken if the counter is lower, and returns minToken. It reads with MGET
-- because the manual's ACL allows MGET and not GET.
local function raiseCounter()
  local current = tonumber(redis.call('MGET', counterKey)[1]) or 0
  if current < tonumber(minToken) then redis.call('SET', counterKey, minToken) end
  return tonumber(minToken)
end

-- reply builds the array that Node.runScript parses: the fencing token, waitingSince, the milliseconds until a blocking
-- lock expires, and #locks. The indexes in locks follow, unless they cover all the request's locks.
local function reply(locks, fencingToken, blockerExpiresIn)
  if #locks == lockCount then return {fencingToken, waitingSince, 0, lockCount} end
  return {fencingToken or 0, waitingSince, blockerExpiresIn or 0, #locks, unpack(locks)}
end
