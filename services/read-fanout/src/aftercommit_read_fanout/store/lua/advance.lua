-- Sets the field ARGV[2] to ARGV[3], unless the epoch ARGV[1] is over.
if status() ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
if ARGV[2] == 'phase' then redis.call('SPUBLISH', KEYS[1], '') end
return 1
