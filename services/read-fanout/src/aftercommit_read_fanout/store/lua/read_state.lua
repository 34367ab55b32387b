-- Returns the bucket's status and, from the same instant, the fields named in ARGV.
local epoch, phase = status()
local fields = #ARGV > 0 and redis.call('HMGET', KEYS[1], unpack(ARGV)) or {}
return {epoch, phase, count('withdrawals'), count('erased'), fields}
