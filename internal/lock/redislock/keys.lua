-- The preamble of the scripts in algorithm.go.
-- KEYS has the locks, then the hash of marks, then the counter of fencing tokens.
local count = #KEYS - 2
local marks = KEYS[count + 1]
local counter = KEYS[count + 2]

-- keylock.Request explains most of the arguments.
local owner = ARGV[1]
local ttl = ARGV[2] -- in milliseconds
local waiter = ARGV[3]
local markTTL = tonumber(ARGV[4]) -- in milliseconds
local waiting = ARGV[5] == '1'
local since = tonumber(ARGV[6]) -- in microseconds; 0 on the first try
local token = ARGV[7] -- what raiseCounter raises the counter to
local channel = ARGV[8]
local notice = ARGV[9]

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
if since == 0 then since = now end

-- holders has the owner of each lock, or false. MGET reports a Redis key of another type as absent, but SET NX fails.
local holders = redis.call('MGET', unpack(KEYS, 1, count))

-- ownLocks lists the locks that belong to the owner. Every list of locks in these scripts has positions in KEYS.
local function ownLocks()
  local own, n = {}, 0
  for i = 1, count do
    if holders[i] == owner then n = n + 1; own[n] = i end
  end
  return own
end

local function delete(locks)
  if #locks == count then return redis.call('DEL', unpack(KEYS, 1, count)) end
  local keys = {}
  for n, i in ipairs(locks) do keys[n] = KEYS[i] end
  return #keys > 0 and redis.call('DEL', unpack(keys)) or 0
end

-- The marks are one hash, so that a refusal costs one write however many keys it marks. Each waiter has one field,
-- whose value is "since expiry tag tag ...". The tags are copied from the notice, where they follow the sender.
local function tags() return string.match(notice, ' .*') end

local function leaveMark()
  redis.call('HSET', marks, waiter, string.format('%d %d', since, now + markTTL * 1000) .. tags())
  redis.call('PEXPIRE', marks, markTTL)
end

local function removeMark() return redis.call('HDEL', marks, waiter) end

-- otherMarks lists the live marks of the other waiters, and deletes expired marks.
-- It also deletes a mark that expires over a second from now, which was left before the server's clock was put back.
local function otherMarks()
  local all, live = redis.call('HGETALL', marks), {}
  for f = 1, #all, 2 do
    local began, ends, rest = string.match(all[f + 1], '^(%d+) (%d+)()')
    if tonumber(ends) <= now or tonumber(ends) > now + 1000000 then
      redis.call('HDEL', marks, all[f])
    elseif all[f] ~= waiter then
      live[#live + 1] = {waiter = all[f], since = tonumber(began), tags = string.sub(all[f + 1], rest)}
    end
  end
  return live
end

-- markedEarlier says for each position whether an earlier waiter wants that lock.
local function markedEarlier()
  local wanted, marked = {}, {}
  for _, mark in ipairs(otherMarks()) do
    for tag in string.gmatch(mark.since < since and mark.tags or '', '%S+') do wanted[tag] = true end
  end
  if next(wanted) then
    for tag in string.gmatch(tags(), '%S+') do marked[#marked + 1] = wanted[tag] or false end
  end
  return marked
end

-- notNext returns the suffix of a notice: a semicolon, and the waiters who are behind an earlier mark.
local function notNext()
  local live, wanted, behind = otherMarks(), {}, {}
  table.sort(live, function(a, b) return a.since < b.since end)
  for _, mark in ipairs(#live > 1 and live or {}) do
    local blocked = false
    for tag in string.gmatch(mark.tags, '%S+') do
      blocked = blocked or wanted[tag]
      wanted[tag] = true
    end
    if blocked then behind[#behind + 1] = mark.waiter end
  end
  return ';' .. table.concat(behind, ' ')
end

-- takeable lists the locks to try. For a caller that will go on waiting, it is all of them or none.
local function takeable()
  for i = 1, count do
    if waiting and holders[i] and holders[i] ~= owner then return {} end
  end
  local marked, free, n = markedEarlier(), {}, 0
  for i = 1, count do
    if holders[i] == owner or not holders[i] and not marked[i] then n = n + 1; free[n] = i end
  end
  return waiting and n < count and {} or free
end

-- expiryOfBlocker returns the milliseconds until the first key that another owner holds expires.
--
-- Each of shop's owner ids ends with its TTL. A key with more time left than that was set before the server's clock
-- was put back, and would outlive a dead holder by as much. Such a key is cut back to its TTL.
local function expiryOfBlocker()
  for i = 1, count do
    if holders[i] and holders[i] ~= owner then
      local left, most = redis.call('PTTL', KEYS[i]), tonumber(string.match(holders[i], ';ttl=(%d+)$'))
      if most and left > most and redis.call('PEXPIRE', KEYS[i], most) then left = most end
      return left + 1
    end
  end
end

local function raiseCounter()
  if (tonumber(redis.call('MGET', counter)[1]) or 0) < tonumber(token) then redis.call('SET', counter, token) end
  return tonumber(token)
end

-- reply builds what scripts.go reads: a token, since, an expiry and the number of locks.
-- The locks' positions follow, unless the list has every lock.
local function reply(locks, drawn, expiry)
  if #locks == count then return {drawn, since, 0, count} end
  return {drawn or 0, since, expiry or 0, #locks, unpack(locks)}
end
