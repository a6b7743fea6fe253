-- The preamble of acquire.lua and release.lua.
--
-- All the queues of a prefix are fields of one hash, so the number of commands does not grow with the number of
-- lock keys. The hash has three kinds of field:
--   "key" (quoted)   the key's queue: the attempts' owner ids in order, each followed by a space
--   owner            the attempt's record: its fencing token, its deadline and TTL in ms, and "missing",
--                    which is the number of queues in which the attempt is not first
--   owner/names      the keys whose queues the attempt has joined, separated by newlines
--
-- For example, if the attempt c.1 holds the key a, and c.2 waits for it, the hash has these fields:
--   "a"              c.1 c.2
--   c.1              7 1700000005000 5000 0
--   c.1/names        "a"
--   c.2              8 1700000005200 5000 1
--   c.2/names        "a"
local hash = KEYS[1]
local owner = ARGV[1]
local channelPrefix = ARGV[2]

local function splitKeys(keyList)
  local keys, n = {}, 0
  for key in string.gmatch(keyList, '[^\n]+') do
    n = n + 1
    keys[n] = key
  end
  return keys
end

local function getFields(fields) return redis.call('HMGET', hash, unpack(fields)) end

local function decodeRecord(record)
  local token, deadline, ttl, missing = string.match(record, '(%d+) (%d+) (%d+) (%d+)')
  return {token = tonumber(token), deadline = tonumber(deadline), ttl = tonumber(ttl), missing = tonumber(missing)}
end

local function encodeRecord(attempt)
  return string.format('%d %d %d %d', attempt.token, attempt.deadline, attempt.ttl, attempt.missing)
end

-- promote is called when the attempt with the given id has become first in more queues; count says how many. It appends
-- the attempt's new record to writes. Once the attempt is first in all its queues, promote publishes "id token" on the
-- channel of the attempt's client.
local function promote(id, count, writes)
  local attempt = decodeRecord(getFields({id})[1])
  attempt.missing = math.max(attempt.missing - count, 0)
  table.insert(writes, id)
  table.insert(writes, encodeRecord(attempt))
  if attempt.missing == 0 then
    redis.call('PUBLISH', channelPrefix .. string.match(id, '^[^.]*'), string.format('%s %d', id, attempt.token))
  end
end

-- dequeue removes the attempt with the given id from the keys' queues, and promotes the attempts that are then first.
-- It also deletes the hash fields that are listed in the argument deletes.
local function dequeue(id, keys, deletes)
  local entry = id .. ' '
  local writes = {} -- the fields and values for HSET
  local promotions = {} -- for each owner id, the number of queues in which that attempt becomes first
  -- Many keys have identical queues, so these two tables cache the results by a queue's text. rewritten has the queue
  -- without the attempt. successor has the new first attempt, if the removed attempt was first.
  local rewritten, successor = {}, {}
  for i, queue in ipairs(getFields(keys)) do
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
      if nextOwner then promotions[nextOwner] = (promotions[nextOwner] or 0) + 1 end
    end
  end
  for nextOwner, count in pairs(promotions) do promote(nextOwner, count, writes) end
  -- A Redis that is out of memory refuses HSET only if it is the script's first write, and never refuses HDEL. Deleting
  -- first therefore lets a release succeed on such a server.
  if #deletes > 0 then redis.call('HDEL', hash, unpack(deletes)) end
  if #writes > 0 then redis.call('HSET', hash, unpack(writes)) end
end

-- removeAttempt removes the attempt with the given id from all its queues, and deletes its record.
local function removeAttempt(id)
  local keyList = getFields({id .. '/names'})[1]
  if keyList then dequeue(id, splitKeys(keyList), {id, id .. '/names'}) end
end
