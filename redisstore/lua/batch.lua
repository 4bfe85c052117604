-- The script runs one batch, as remote.Ledger.Run does.
--
--   KEYS     the buckets, each once
--   ARGV[1]  the time, if the caller has a clock, the calendars and the claims; see arguments.go
--   ARGV[2p], ARGV[2p+1]  the header and the shape of policy p
--
-- The reply holds, for each key, what it held before: its bytes, nil, or 0 if it
-- is not a string. The time comes last. If the calendars that were sent do not
-- cover that time, nothing is done, and the time is the whole reply.
--
-- Dragonfly runs Lua 5.4, where a float is not an integer even if it is whole.
-- A number therefore goes through floor before it is returned.
--
-- Lua builds functions anew on every call, so each part is included where it is first needed.

local call, pack, unpackAt, KEYS, ARGV = redis.call, struct.pack, struct.unpack, KEYS, ARGV
local floor, min, max = math.floor, math.min, math.max

local claims = ARGV[1]
local clocked, now, earliest, latest, claimsEnd, offset = unpackAt('<BdddI4', claims)
if clocked == 0 then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end
if now < earliest or now >= latest then
  return floor(now)
end

include 'arith'
include 'policy'

-- A policy has these functions of its kind:
--
--   read(data, policy)                    the bucket as it is now, or nil wherever Bucket.Decode fails
--   open(bucket, policy, verb, calendar)  the bucket to work on, or nil if the claim can do nothing
--   judge(bucket, verb, n, time, paid)    the tokens that it spends or adds, or nil if it is refused, and its wait
--   commit(bucket, verb, n, time, paid, wait)
--   write(bucket)                         its bytes, and for how long after its own time they matter
local policies, rateKind, tallyKind = {nil, nil, nil, nil}, nil, nil
for p = 1, (#ARGV - 1) / 2 do
  local policy = readPolicy(ARGV[2 * p])
  local kind = policy[1].kind
  policies[p], policy.shape = policy, ARGV[2 * p + 1]
  if meter.Rate(kind) then
    if not rateKind then
      include 'rate'
    end
    rateKind(policy)
  else
    if not tallyKind then
      include 'tally'
    end
    tallyKind(policy, kind)
  end
end

local reply, missing = call('MGET', unpack(KEYS)), nil
for k = 1, #KEYS do
  if not reply[k] then
    missing = missing or {}
    missing[#missing + 1] = KEYS[k]
  end
end
-- MGET reads another type as nil.
for k = 1, missing and call('EXISTS', unpack(missing)) > 0 and #KEYS or 0 do
  reply[k] = reply[k] or call('EXISTS', KEYS[k]) == 1 and 0
end

-- A bucket is what the reply has until it is read, and then nil if it cannot be. group has the claims of a take-all, until its last.
local buckets, group, size, readable = {unpack(reply)}, nil, 0, true
while offset <= claimsEnd do
  local k, p, calendar, verb, more, times, n, time, paid
  k, p, calendar, verb, more, times, n, time, paid, offset = unpackAt('<HHHBBHddd', claims, offset)
  local bucket, policy, data = buckets[k], policies[p], reply[k]
  if bucket == data then
    -- All of a batch happens at one instant, so each bucket is read once.
    bucket = not data and {nil, nil, policy = false, at = 0, pause = 0, changed = false} or data ~= 0 and policy.read(data, policy) or nil
    buckets[k] = bucket
  end
  -- Go alone answers a claim that only reads, from the bytes in the reply.
  if verb == meter.Delete then
    buckets[k], bucket = {policy = false, at = 0, pause = 0, changed = true}, false
  elseif not bucket then
    readable = false
  elseif not meter.Writes(verb) then
    bucket = false
  end

  if more == 1 or size > 0 then
    group, size = group or {nil, nil, nil, nil}, size + 1
    local claim = group[size] or {bucket = false, policy = false, calendar = 0, verb = 0, n = 0, time = 0, paid = 0}
    group[size], claim.bucket, claim.policy, claim.calendar = claim, bucket, policy, calendar
    claim.verb, claim.n, claim.time, claim.paid = verb, n, time, paid
  elseif bucket then
    bucket = policy.open(bucket, policy, verb, calendar)
    -- A run of takes that all fit is one large take, but slots may have to yield midway. A Hold does nothing the second time.
    if times > 1 and bucket and verb == meter.Take and policy.judge(bucket, verb, n * times, 0, paid) and not bucket.tickets then
      n, times = n * times, 1
    elseif verb == meter.Hold then
      times = 1
    end
    for _ = 1, bucket and times or 0 do
      local amount, wait = policy.judge(bucket, verb, n, time, paid)
      if not amount then
        break
      end
      policy.commit(bucket, verb, amount, time, paid, wait)
    end
  end

  if more == 0 then
    if size > 0 and readable then
      include 'takeall'
    end
    size, readable = 0, true
  end
end

-- Records of one policy tend to have the same lifetime, and turning a number into text is slow.
local lastMillis, text
for k = 1, #KEYS do
  local bucket = buckets[k]
  if bucket and bucket.changed and bucket.policy then
    local ahead, data, life = bucket.at - now, bucket.policy.write(bucket)
    life = life + (ahead < meter.MaxClockGap and ahead or meter.MaxClockGap) + 999
    local millis = (life - life % 1000) / 1000
    if millis ~= lastMillis then
      lastMillis, text = millis, string.format('%d', millis)
    end
    call('SET', KEYS[k], data, 'PX', text)
  elseif bucket and bucket.changed then
    call('DEL', KEYS[k])
  end
end
reply[#KEYS + 1] = floor(now)
return reply
