-- What look.lua and leave.lua share. The hash has three kinds of field:
--   "name" (quoted)  its line: the owners in order, each followed by a space
--   owner            its ticket, its deadline in ms, and the number of lines in which it is not first
--   owner/names      the names in whose lines it stands, with a newline between them
local locks, owner, channels = KEYS[1], ARGV[1], ARGV[2]

local function split(list)
  local names, n = {}, 0
  for name in string.gmatch(list, '[^\n]+') do
    n = n + 1
    names[n] = name
  end
  return names
end

local function get(fields) return redis.call('HMGET', locks, unpack(fields)) end

local function decode(record)
  local ticket, deadline, missing = string.match(record, '(%d+) (%d+) (%d+)')
  return {ticket = tonumber(ticket), deadline = tonumber(deadline), missing = tonumber(missing)}
end

local function encode(attempt)
  return string.format('%d %d %d', attempt.ticket, attempt.deadline, attempt.missing)
end

-- promote notes that id has come first in some more lines, and tells its client once it is first in all.
local function promote(id, count, writes)
  local attempt = decode(get({id})[1])
  attempt.missing = math.max(attempt.missing - count, 0)
  table.insert(writes, id)
  table.insert(writes, encode(attempt))
  if attempt.missing == 0 then
    redis.call('PUBLISH', channels .. string.match(id, '^[^.]*'), string.format('%s %d', id, attempt.ticket))
  end
end

-- giveWay takes id out of the names' lines, and deletes the fields in deletes.
-- If reinsert is given, it puts id back somewhere in the part of a line that was behind it.
local function giveWay(id, names, deletes, reinsert)
  local entry, writes, gains = id .. ' ', {}, {}
  local rewritten, successor = {}, {} -- by line, since most names have the same few lines
  for i, line in ipairs(get(names)) do
    line = line or ''
    if not rewritten[line] then
      rewritten[line] = line
      local from, to = string.find(line, entry, 1, true)
      if from then
        local behind = string.sub(line, to + 1)
        rewritten[line] = string.sub(line, 1, from - 1) .. (reinsert and reinsert(behind) or behind)
        successor[line] = from == 1 and string.match(rewritten[line], '^%S+')
      end
    end
    if rewritten[line] == '' then
      deletes[#deletes + 1] = names[i]
    elseif rewritten[line] ~= line then
      writes[#writes + 1] = names[i]
      writes[#writes + 1] = rewritten[line]
      local heir = successor[line]
      if heir and heir ~= id then gains[heir] = (gains[heir] or 0) + 1 end
    end
  end
  for heir, count in pairs(gains) do promote(heir, count, writes) end
  -- Deleting comes first: a Redis that is out of memory lets a script go on once it has written.
  if #deletes > 0 then redis.call('HDEL', locks, unpack(deletes)) end
  if #writes > 0 then redis.call('HSET', locks, unpack(writes)) end
end

local function remove(id)
  local list = get({id .. '/names'})[1]
  if list then giveWay(id, split(list), {id, id .. '/names'}) end
end
