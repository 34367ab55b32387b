-- Takes or renews the lease for the owner ARGV[1], for ARGV[2] ms; 0 ms gives it back.
local lease = KEYS[1] .. ':lease'
local owner = redis.call('GET', lease)
if owner and owner ~= ARGV[1] then return 0 end
redis.call('SET', lease, ARGV[1])
redis.call('PEXPIRE', lease, ARGV[2])
return 1
