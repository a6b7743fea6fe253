-- What the scripts of algorithm.go begin with. KEYS has each name's lock, then each name's mark, then the counter.
local count = (#KEYS - 1) / 2
local locks, marks, counter = {unpack(KEYS, 1, count)}, {unpack(KEYS, count + 1, 2 * count)}, KEYS[#KEYS]
local owner, ttl, waiter, markLife, waiting = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5] == '1'
local since, token, channel, notice = tonumber(ARGV[6]), ARGV[7], ARGV[8], ARGV[9]
if since == 0 then
  local now = redis.call('TIME')
  since = now[1] * 1000000 + now[2]
end

-- holder has the value of each lock, or false. MGET takes a key of another type for absent, and only SET finds it.
local holder, position = {}, {}
for i, value in ipairs(redis.call('MGET', unpack(locks))) do
  holder[locks[i]], position[locks[i]] = value, i
end

local function ownKeys()
  local own = {}
  for _, key in ipairs(locks) do
    if holder[key] == owner then own[#own + 1] = key end
  end
  return own
end

local function delete(keys) return #keys > 0 and redis.call('DEL', unpack(keys)) or 0 end

-- A mark is "since waiter". marked says of each whether it is 'ours', or that of an 'earlier' waiter.
local marked, verdicts = {}, {}
for i, mark in ipairs(redis.call('MGET', unpack(marks))) do
  if mark and not verdicts[mark] then -- most keys have the same few marks
    local time, who = string.match(mark, '^(%d+) (.*)$')
    verdicts[mark] = who == waiter and 'ours' or time and tonumber(time) < since and 'earlier' or 'later'
  end
  marked[i] = verdicts[mark]
end

-- takeable lists the keys to try. For a caller that will go on waiting, it is all of them or none.
local function takeable()
  local free = {}
  for i, key in ipairs(locks) do
    if holder[key] == owner or not holder[key] and marked[i] ~= 'earlier' then free[#free + 1] = key end
  end
  return waiting and #free < count and {} or free
end

local function leaveMarks()
  local mark = string.format('%d %s', since, waiter)
  for i, key in ipairs(marks) do
    if marked[i] ~= 'earlier' then redis.call('SET', key, mark, 'PX', markLife) end
  end
end

local function removeMarks()
  local own = {}
  for i, key in ipairs(marks) do
    if marked[i] == 'ours' then own[#own + 1] = key end
  end
  return delete(own)
end

-- expiryOfBlocker is the milliseconds left to the first key that another holds. Our owners end with their TTL.
-- A key with more than that left was set before the clock was put back, and would outlive a dead holder by as much.
local function expiryOfBlocker()
  for _, key in ipairs(locks) do
    if holder[key] and holder[key] ~= owner then
      local left, most = redis.call('PTTL', key), tonumber(string.match(holder[key], ';ttl=(%d+)$'))
      if most and left > most and redis.call('PEXPIRE', key, most) then left = most end
      return left + 1
    end
  end
end

local function raiseCounter()
  if token ~= '0' and (tonumber(redis.call('MGET', counter)[1]) or 0) < tonumber(token) then
    redis.call('SET', counter, token)
  end
  return tonumber(token)
end

-- reply is what scripts.go reads: a token, since, an expiry, and the positions of the keys.
local function reply(keys, drawn, expiry)
  local all = {drawn or 0, since, expiry or 0}
  for i, key in ipairs(keys) do all[3 + i] = position[key] end
  return all
end
