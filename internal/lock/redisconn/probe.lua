-- Runs every command that the locks need, and leaves nothing.
local scratch = KEYS[1]
redis.call('TIME') -- Redis 4 refuses a write after TIME, which the locks' scripts need
redis.call('SET', scratch, 0, 'PX', 1000) -- the first write is the one that a full Redis refuses
redis.call('INCR', scratch)
redis.call('MGET', scratch)
redis.call('PTTL', scratch)
redis.call('DEL', scratch)
redis.call('HSET', scratch, 'probe', '')
redis.call('PEXPIRE', scratch, 1000)
redis.call('HMGET', scratch, 'probe')
redis.call('HGETALL', scratch)
redis.call('HDEL', scratch, 'probe')
return redis.call('PUBLISH', scratch, '')
