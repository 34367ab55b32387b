-- ARGV: an announcement for the gateways or '', then triples of field, time in ms, reader or ''.
-- A field keeps its latest time. A withdrawal of a reader is also appended to the log, once.
-- Returns the epoch and the length of that log.
local function raise(field, at)
  if tonumber(at) <= tonumber(redis.call('HGET', KEYS[1], field) or -1) then return false end
  redis.call('HSET', KEYS[1], field, at)
  return true
end

for i = 2, #ARGV, 3 do
  local at, reader = ARGV[i + 1], ARGV[i + 2]
  raise(ARGV[i], at)
  if reader ~= '' and raise('reader:' .. reader, at) then
    redis.call('HSET', KEYS[1], 'log:' .. redis.call('HINCRBY', KEYS[1], 'logged', 1), reader .. at)
    redis.call('HSET', KEYS[1], 'withdrawals', count('logged'))
  end
end
if ARGV[1] ~= '' then redis.call('SPUBLISH', KEYS[1], ARGV[1]) end
return {redis.call('HGET', KEYS[1], 'epoch') or '', count('logged')}
