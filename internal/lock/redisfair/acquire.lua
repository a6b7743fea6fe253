-- Adds a new attempt to the queues, or extends the deadline of an existing attempt. scripts.go describes the modes.
--
-- Returns the attempt's fencing token, the milliseconds until an attempt ahead can expire (at most the TTL), and then
-- the indexes of the keys that the attempt holds. Returns {0, 0} if the attempt ends up in no queue.
local counterKey = KEYS[2]
local keyList = ARGV[3]
local mode = ARGV[4]
local ttl = tonumber(ARGV[5])

local keys = splitKeys(keyList)
local entry = owner .. ' '
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- blockers returns a table from owner id to record. It has the first attempt of each queue, and the attempt directly
-- ahead of this one. Only queues in which this attempt is not first contribute. No other record is read, so a long
-- queue costs no more commands than a short queue.
local function blockers(queues)
  local ids, seen, attempts = {}, {}, {}
  for _, queue in ipairs(queues) do
    if queue and not seen[queue] then
      seen[queue] = true
      -- ahead is the part of the queue before this attempt, or the whole queue if the attempt has not joined it.
      local ahead = string.sub(queue, 1, (string.find(queue, entry, 1, true) or 0) - 1)
      -- The two patterns match the first and the last owner id in ahead.
      for _, id in ipairs({string.match(ahead, '^%S+'), string.match(ahead, '^.* (%S+) $')}) do
        if not seen[id] then
          seen[id] = true
          ids[#ids + 1] = id
        end
      end
    end
  end
  if #ids > 0 then
    for i, record in ipairs(getFields(ids)) do attempts[ids[i]] = decodeRecord(record) end
  end
  return attempts
end

-- Remove the expired attempts ahead. Each removal changes the queues, so read them again until none has expired.
local queues, blockerExpiresIn
repeat
  queues, blockerExpiresIn = getFields(keys), ttl
  for id, attempt in pairs(blockers(queues)) do
    if attempt.deadline > now + attempt.ttl then -- The deadline was set before the server's clock was set back.
      attempt.deadline = now + attempt.ttl
      redis.call('HSET', hash, id, encodeRecord(attempt))
    end
    if attempt.deadline <= now then removeAttempt(id) end
    blockerExpiresIn = math.min(blockerExpiresIn, attempt.deadline - now)
  end
until blockerExpiresIn > 0

-- Both values are false if the attempt is new, or has expired and been removed.
local record, joinedKeyList = unpack(getFields({owner, owner .. '/names'}))
if not record and mode == 'keep' then return {0, 0} end
local token = record and decodeRecord(record).token or redis.call('INCR', counterKey)

-- A new attempt joins the queues. An attempt, new or not, holds a key if it is first in that key's queue.
local writes, held, reply = {}, {}, {token, blockerExpiresIn}
for i, key in ipairs(keys) do
  local queue = queues[i]
  if not record and (not queue or mode == 'wait') then
    queue = queue and queue .. entry or entry
    writes[#writes + 1] = key
    writes[#writes + 1] = queue
  end
  if queue == entry or (queue and string.sub(queue, 1, #entry) == entry) then
    held[#held + 1] = key
    reply[#reply + 1] = i
  end
end

local missing = #keys - #held
if mode ~= 'wait' then -- Stop waiting: stay only in the queues where the attempt is first.
  if #held == 0 then
    if record then removeAttempt(owner) end
    return {0, 0}
  end
  if missing > 0 then
    keyList = table.concat(held, '\n')
    missing = 0
  end
  if record and joinedKeyList ~= keyList then
    local kept, dropped = {}, {}
    for _, key in ipairs(held) do kept[key] = true end
    for _, key in ipairs(splitKeys(joinedKeyList)) do
      if not kept[key] then dropped[#dropped + 1] = key end
    end
    if #dropped > 0 then dequeue(owner, dropped, {}) end
  end
end

-- Store the attempt and the queues that it has joined. The hash must not expire before the attempt does.
redis.call('HSET', hash, owner, encodeRecord({token = token, deadline = now + ttl, ttl = ttl, missing = missing}),
  owner .. '/names', keyList, unpack(writes))
if redis.call('PTTL', hash) < ttl then redis.call('PEXPIRE', hash, ttl) end
return reply
