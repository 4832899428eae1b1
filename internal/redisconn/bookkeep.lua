-- bookkeep runs one SET, HSET, HINCRBY, SADD or ZADD, even on a Redis that is full.
-- Redis documents that a script whose first write needs no memory may go on past maxmemory. So after a
-- refusal it first removes a member that the key never has, or the string that SET is about to replace.
local function bookkeep(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  elseif not reply.err:find('OOM command not allowed', 1, true) then
    -- Another kind of error, which the call below raises.
  elseif command == 'SET' then
    redis.call('DEL', key)
  elseif command == 'SADD' then
    redis.call('SREM', key, '')
  elseif command == 'ZADD' then
    redis.call('ZREM', key, '')
  else
    redis.call('HDEL', key, '')
  end
  return redis.call(command, key, ...)
end

