package redislock

import (
	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// NewFair returns the fair lock: first come, first served, and a release wakes only the next waiter.
func NewFair(server Server, config lock.Config) (*Lock, error) {
	b, err := newBase(config, server)
	return &Lock{b, "fair:", fairAcquire, fairLeave, []string{"queue", "alive"}, nil}, err
}

// queue is scored by arrival, alive by the time until which each waiter counts
// as living. A waiter extends its own time whenever it looks, so it keeps its
// place for ever, and any number of dead ones run out side by side.
const fairHelpers = luaHelpers + `
local queue, alive = KEYS[3], KEYS[4]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function drop(id)
  redis.call('ZREM', queue, id)
  redis.call('ZREM', alive, id)
end
for _, dead in ipairs(redis.call('ZRANGEBYSCORE', alive, '-inf', now)) do drop(dead) end
local function first() return redis.call('ZRANGE', queue, 0, 0)[1] end
`

var fairAcquire = redis.NewScript(fairHelpers + `
local ttl, holder, head = tonumber(ARGV[2]), redis.call('GET', lock), first()
if holder == owner or (not holder and (not head or head == owner)) then
  redis.call('SET', lock, owner, 'PX', ttl)
  drop(owner)
  return {redis.call('INCR', counter), 0}
end
if ARGV[3] == '1' then
  local last = redis.call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2] or 0
  redis.call('ZADD', queue, 'NX', last + 1, owner)
  redis.call('ZADD', alive, now + ttl, owner)
  keep(queue, ttl)
  keep(alive, ttl)
end
if holder then return {0, redis.call('PTTL', lock)} end
wake(ARGV[4], head)
return {0, (redis.call('ZSCORE', alive, head) or now) - now}`)

var fairLeave = redis.NewScript(fairHelpers + `
drop(owner)
local holder, head = redis.call('GET', lock), first()
if holder == owner then redis.call('DEL', lock) elseif holder then return 0 end
if head then wake(ARGV[2], head) end
return 1`)
