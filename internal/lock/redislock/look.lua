-- Joins the lines if need be, extends the attempt's deadline, and says where it stands.
-- The modes, and the reply, are described in scripts.go.
local counter, list, mode = KEYS[2], ARGV[3], ARGV[4]
local ttl, place, target = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local names, entry = split(list), owner .. ' '
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- attemptsIn returns, by owner, the attempts that pick finds in the parts of a line ahead of this one and behind it.
local function attemptsIn(lines, pick)
  local ids, seen, attempts = {}, {}, {}
  for _, line in ipairs(lines) do
    if line and not seen[line] then
      seen[line] = true
      local from, to = string.find(line, entry, 1, true)
      local picked = from and pick(string.sub(line, 1, from - 1), string.sub(line, to + 1)) or pick(line, '')
      for id in string.gmatch(picked, '%S+') do
        if not seen[id] then seen[id], ids[#ids + 1] = true, id end
      end
    end
  end
  if #ids > 0 then
    for i, record in ipairs(get(ids)) do attempts[ids[i]] = decode(record) end
  end
  return attempts
end

-- An attempt watches only the holder and the one just ahead, so a long line makes a look no dearer.
local function watched(ahead)
  return (string.match(ahead, '^%S+ ') or '') .. (string.match(ahead, '^.* (%S+) $') or '')
end

local lines, expiry
repeat
  lines, expiry = get(names), place
  for id, attempt in pairs(attemptsIn(lines, watched)) do
    if attempt.deadline <= now then remove(id) end
    expiry = math.min(expiry, attempt.deadline - now)
  end
until expiry > 0

local record, joined = unpack(get({owner, owner .. '/names'}))
if not record and mode == 'keep' then return {0, 0, string.rep('0', #names)} end
local ticket = record and decode(record).ticket or redis.call('INCRBY', counter, 1)

-- moveBack gives a Redlock attempt the ticket that it has on the other servers, unless one in its lines has that already.
local function moveBack()
  local followers = attemptsIn(lines, function(_, behind) return behind end)
  for _, follower in pairs(followers) do
    if follower.ticket == target then return end
  end
  ticket = target
  redis.call('INCRBY', counter, math.max(target - redis.call('INCRBY', counter, 0), 0))
  if not next(followers) then return end
  giveWay(owner, names, {}, function(behind)
    for at, id in string.gmatch(behind, '()(%S+)') do
      if followers[id].ticket > ticket then return string.sub(behind, 1, at - 1) .. entry .. string.sub(behind, at) end
    end
    return behind .. entry
  end)
  lines = get(names)
  for _, follower in pairs(followers) do
    if follower.ticket < ticket then expiry = math.min(expiry, math.max(follower.deadline - now, 1)) end
  end
end
if target > ticket then moveBack() end

local writes, marks, held = {}, {}, {}
for i, name in ipairs(names) do
  local line = lines[i]
  if not record and (not line or mode == 'wait') then
    line = line and line .. entry or entry
    writes[#writes + 1] = name
    writes[#writes + 1] = line
  end
  if line == entry or line and string.sub(line, 1, #entry) == entry then
    marks[i], held[#held + 1] = '1', name
  else
    marks[i] = '0'
  end
end

local missing = #names - #held
if mode ~= 'wait' then -- stop waiting: stay only in the lines where the attempt is first
  if #held == 0 then
    if record then remove(owner) end
    return {0, 0, table.concat(marks)}
  end
  if missing > 0 then list, missing = table.concat(held, '\n'), 0 end
  if record and joined ~= list then
    local kept, dropped = {}, {}
    for _, name in ipairs(held) do kept[name] = true end
    for _, name in ipairs(split(joined)) do
      if not kept[name] then dropped[#dropped + 1] = name end
    end
    if #dropped > 0 then giveWay(owner, dropped, {}) end
  end
end

local life = missing == 0 and ttl or place
redis.call('HSET', locks, owner, encode({ticket = ticket, deadline = now + life, missing = missing}),
  owner .. '/names', list, unpack(writes))
if redis.call('PTTL', locks) < life then redis.call('PEXPIRE', locks, life) end
return {ticket, expiry, table.concat(marks)}
