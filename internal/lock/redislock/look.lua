-- Joins the lines if need be, extends the attempt's deadline, and says where it stands.
-- The modes, and the reply, are described in scripts.go.
local counter, list, mode = KEYS[2], ARGV[3], ARGV[4]
local ttl, place, target = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local names, entry = split(list), owner .. ' '
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- rivalsIn returns the other attempts in the lines, by owner.
local function rivalsIn(lines)
  local ids, seen, rivals = {}, {[owner] = true}, {}
  for _, line in ipairs(lines) do
    if line and not seen[line] then
      seen[line] = true
      for id in string.gmatch(line, '%S+') do
        if not seen[id] then seen[id], ids[#ids + 1] = true, id end
      end
    end
  end
  if #ids > 0 then
    for i, record in ipairs(get(ids)) do rivals[ids[i]] = decode(record) end
  end
  return rivals
end

local lines = get(names)
local rivals, stale = rivalsIn(lines), false
for id, rival in pairs(rivals) do
  if rival.deadline <= now then
    remove(id)
    rivals[id], stale = nil, true
  end
end
if stale then lines = get(names) end

local record, joined = unpack(get({owner, owner .. '/names'}))
if not record and mode == 'keep' then return {0, 0, string.rep('0', #names)} end
local ticket = record and decode(record).ticket or redis.call('INCRBY', counter, 1)

-- Redlock moves an attempt back to the ticket that it has on the other servers. No two in a line may share one.
for _, rival in pairs(rivals) do
  if rival.ticket == target then target = 0 end
end
if target > ticket then
  ticket = target
  redis.call('INCRBY', counter, math.max(target - redis.call('INCRBY', counter, 0), 0))
  if record then
    giveWay(owner, names, {}, function(behind)
      for at, id in string.gmatch(behind, '()(%S+)') do
        if rivals[id].ticket > ticket then return string.sub(behind, 1, at - 1) .. entry .. string.sub(behind, at) end
      end
      return behind .. entry
    end)
    lines = get(names)
  end
end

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

local expiry = life
for _, rival in pairs(rivals) do
  if rival.ticket < ticket then expiry = math.min(expiry, rival.deadline - now) end
end
return {ticket, expiry, table.concat(marks)}
