-- The health check of Conn.Ping. It runs every command that the locks' scripts need, on a key that it then deletes.
local scratch = KEYS[1]
redis.call('TIME') -- The locks' scripts write after TIME, which Redis 4 refuses.
redis.call('SET', scratch, 0, 'PX', 1000) -- A Redis that is out of memory checks only a script's first write.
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
