-- The preamble of acquire.lua and release.lua.
--
-- All the queues of a prefix are fields of one hash, so the number of commands does not grow with the number of
-- lock keys. The hash has three kinds of field:
--   "key" (quoted)   the key's queue: the owners in order, each followed by a space
--   owner            the attempt's record: its token, its deadline and TTL in ms, and "missing",
--                    which is the number of queues in which the attempt is not first
--   owner/names      the keys in whose queues the attempt stands, separated by newlines
local hash = KEYS[1]
local owner = ARGV[1]
local channels = ARGV[2]

local function split(list)
  local keys, n = {}, 0
  for key in string.gmatch(list, '[^\n]+') do
    n = n + 1
    keys[n] = key
  end
  return keys
end

local function get(fields) return redis.call('HMGET', hash, unpack(fields)) end

local function decode(record)
  local token, deadline, ttl, missing = string.match(record, '(%d+) (%d+) (%d+) (%d+)')
  return {token = tonumber(token), deadline = tonumber(deadline), ttl = tonumber(ttl), missing = tonumber(missing)}
end

local function encode(attempt)
  return string.format('%d %d %d %d', attempt.token, attempt.deadline, attempt.ttl, attempt.missing)
end

-- promote records that attempt id has become first in count more queues, by appending its new record to writes.
-- Once the attempt is first in all its queues, promote publishes that to the attempt's client.
local function promote(id, count, writes)
  local attempt = decode(get({id})[1])
  attempt.missing = math.max(attempt.missing - count, 0)
  table.insert(writes, id)
  table.insert(writes, encode(attempt))
  if attempt.missing == 0 then
    redis.call('PUBLISH', channels .. string.match(id, '^[^.]*'), string.format('%s %d', id, attempt.token))
  end
end

-- dequeue takes attempt id out of the keys' queues, and promotes the attempts that are then first.
-- It also deletes the fields in deletes.
local function dequeue(id, keys, deletes)
  local entry, writes, gains = id .. ' ', {}, {}
  local rewritten, successor = {}, {} -- cached by the queue's text, since most keys have the same few queues
  for i, queue in ipairs(get(keys)) do
    queue = queue or ''
    if not rewritten[queue] then
      rewritten[queue] = queue
      local from, to = string.find(queue, entry, 1, true)
      if from then
        rewritten[queue] = string.sub(queue, 1, from - 1) .. string.sub(queue, to + 1)
        successor[queue] = from == 1 and string.match(rewritten[queue], '^%S+')
      end
    end
    if rewritten[queue] == '' then
      deletes[#deletes + 1] = keys[i]
    elseif rewritten[queue] ~= queue then
      writes[#writes + 1] = keys[i]
      writes[#writes + 1] = rewritten[queue]
      local nextOwner = successor[queue]
      if nextOwner then gains[nextOwner] = (gains[nextOwner] or 0) + 1 end
    end
  end
  for nextOwner, count in pairs(gains) do promote(nextOwner, count, writes) end
  -- Deleting comes first: a Redis that is out of memory lets a script go on once it has written.
  if #deletes > 0 then redis.call('HDEL', hash, unpack(deletes)) end
  if #writes > 0 then redis.call('HSET', hash, unpack(writes)) end
end

-- remove takes attempt id out of all its queues, and deletes its record.
local function remove(id)
  local list = get({id .. '/names'})[1]
  if list then dequeue(id, split(list), {id, id .. '/names'}) end
end
