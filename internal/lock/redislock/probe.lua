-- Runs every command that taking and releasing a lock needs, and leaves nothing.
local locks, scratch, channel = KEYS[1], KEYS[2], ARGV[1]
redis.call('TIME') -- before the writes, as in look.lua, which Redis 4 refuses
redis.call('INCRBY', scratch, 1) -- the first write is the one that a full Redis refuses
redis.call('PEXPIRE', scratch, 0)
redis.call('PTTL', locks)
redis.call('HMGET', locks, 'probe')
redis.call('HSET', locks, 'probe', '')
redis.call('HDEL', locks, 'probe')
return redis.call('PUBLISH', channel, '')
