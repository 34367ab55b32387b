-- For the rest of the epoch ARGV[1], refuses writers that know fewer than ARGV[2] withdrawals.
if redis.call('HGET', KEYS[1], 'epoch') == ARGV[1] and tonumber(ARGV[2]) > count('withdrawals') then
  redis.call('HSET', KEYS[1], 'withdrawals', ARGV[2])
end
return 0
