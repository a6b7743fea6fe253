-- Joins the queues if need be, and extends the attempt's deadline. The modes are described in scripts.go.
-- Returns the attempt's fencing token, the milliseconds until an attempt ahead can expire,
-- and then the positions of the keys that the attempt holds.
local counter = KEYS[2]
local list = ARGV[3]
local mode = ARGV[4]
local ttl = tonumber(ARGV[5])

local keys = split(list)
local entry = owner .. ' '
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- watched returns the records, by owner, of the holder and of the attempt just ahead in each queue.
-- No other record is read, so a long queue costs no more commands than a short queue.
local function watched(queues)
  local ids, seen, attempts = {}, {}, {}
  for _, queue in ipairs(queues) do
    if queue and not seen[queue] then
      seen[queue] = true
      local ahead = string.sub(queue, 1, (string.find(queue, entry, 1, true) or 0) - 1)
      for _, id in ipairs({string.match(ahead, '^%S+'), string.match(ahead, '^.* (%S+) $')}) do
        if not seen[id] then seen[id], ids[#ids + 1] = true, id end
      end
    end
  end
  if #ids > 0 then
    for i, record in ipairs(get(ids)) do attempts[ids[i]] = decode(record) end
  end
  return attempts
end

-- Remove the expired attempts ahead. Each removal changes the queues, so read them again until none has expired.
local queues, expiry
repeat
  queues, expiry = get(keys), ttl
  for id, attempt in pairs(watched(queues)) do
    if attempt.deadline > now + attempt.ttl then -- The deadline was set before the server's clock was put back.
      attempt.deadline = now + attempt.ttl
      redis.call('HSET', hash, id, encode(attempt))
    end
    if attempt.deadline <= now then remove(id) end
    expiry = math.min(expiry, attempt.deadline - now)
  end
until expiry > 0

local record, joined = unpack(get({owner, owner .. '/names'}))
if not record and mode == 'keep' then return {0, 0} end
local token = record and decode(record).token or redis.call('INCR', counter)

-- A new attempt joins the queues. Any attempt holds the keys in whose queues it is first.
local writes, held, reply = {}, {}, {token, expiry}
for i, key in ipairs(keys) do
  local queue = queues[i]
  if not record and (not queue or mode == 'wait') then
    queue = queue and queue .. entry or entry
    writes[#writes + 1] = key
    writes[#writes + 1] = queue
  end
  if queue == entry or queue and string.sub(queue, 1, #entry) == entry then
    held[#held + 1] = key
    reply[#reply + 1] = i
  end
end

local missing = #keys - #held
if mode ~= 'wait' then -- Stop waiting: stay only in the queues where the attempt is first.
  if #held == 0 then
    if record then remove(owner) end
    return {0, 0}
  end
  if missing > 0 then list, missing = table.concat(held, '\n'), 0 end
  if record and joined ~= list then
    local kept, dropped = {}, {}
    for _, key in ipairs(held) do kept[key] = true end
    for _, key in ipairs(split(joined)) do
      if not kept[key] then dropped[#dropped + 1] = key end
    end
    if #dropped > 0 then dequeue(owner, dropped, {}) end
  end
end

redis.call('HSET', hash, owner, encode({token = token, deadline = now + ttl, ttl = ttl, missing = missing}),
  owner .. '/names', list, unpack(writes))
if redis.call('PTTL', hash) < ttl then redis.call('PEXPIRE', hash, ttl) end
return reply
