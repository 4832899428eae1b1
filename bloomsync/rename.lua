-- KEYS: staging, part. Returns the part's length. A part gets its name only once it is whole, or else: a
-- replica with half of it is promoted, and readers take the rest for zeros.

local staging, part = KEYS[1], KEYS[2]

if redis.call('EXISTS', staging) == 1 then -- else this is a repeat, or the key was evicted
  redis.call('RENAME', staging, part)
end
return redis.call('STRLEN', part)
