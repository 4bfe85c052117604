-- The stored format is described in internal/meter/format.go.
--
-- A policy is a list of limits, with its header, version and keep. A bucket has
-- a policy, which is false if it does not exist, and at and pause. Under limit
-- i it holds bucket[2*i-1] tokens, with a progress of bucket[2*i].
-- Its dropped limits, if it has any, are a list of buckets with one limit each.

local min, max = math.min, math.max

-- readPolicy returns the policy whose header begins data, or nil if data is too
-- short. It checks no values.
local function readPolicy(data)
  local size = #data
  if size < 14 then
    return nil
  end
  local version, keep, count, offset = unpackAt('<xI4i8B', data)
  local policy = {false, header = data, version = version, keep = keep, shape = false}
  for i = 1, count do
    if offset + 33 > size then
      return nil
    end
    local kind, capacity, tokens, period, firstRefill, nameBytes, nameAt = unpackAt('<Bi8i8i8i8B', data, offset)
    offset = nameAt + nameBytes
    policy[i] = {
      kind = kind, capacity = capacity, tokens = tokens, period = period,
      firstRefill = firstRefill, name = data:sub(nameAt, offset - 1),
    }
  end
  if count == 0 or offset - 1 > size then
    return nil
  elseif offset <= size then
    policy.header = data:sub(1, offset - 1)
  end
  return policy
end

-- packHeader returns the header of some limits, with the terms of a policy.
local function packHeader(policy, limits)
  local parts = {policy.header:sub(1, 13), string.char(#limits)}
  for i, l in ipairs(limits) do
    parts[i + 2] = pack('<Bi8i8i8i8B', l.kind, l.capacity, l.tokens, l.period, l.firstRefill, #l.name) .. l.name
  end
  return table.concat(parts)
end

-- readStoredPolicy is readPolicy for bytes that may be damaged. It also returns the dropped limits, and the
-- size of the whole header. An i8 past 2^53 is rounded, but never to within these bounds.
local function readStoredPolicy(data)
  local function within(n, least, most)
    return n >= least and n <= most
  end
  -- Lua's own < orders strings by the server's locale.
  local function precedes(a, b)
    for i = 1, min(#a, #b) do
      if a:byte(i) ~= b:byte(i) then
        return a:byte(i) < b:byte(i)
      end
    end
    return #a < #b
  end

  local policy = data:byte(1) == 1 and readPolicy(data)
  if not (policy and within(policy.keep, 1, meter.MaxWait)) then
    return nil
  end
  local dropped, count, size = {}, #policy, #policy.header
  for i = 1, count do
    local limit = policy[i]
    if limit.name:byte(1) == 255 and limit.name:byte(2) == #dropped then
      dropped[#dropped + 1], limit.name = limit, limit.name:sub(3)
    elseif #dropped > 0 or limit.name:byte(1) == 255 or i > 1 and not precedes(policy[i - 1].name, limit.name) then
      return nil
    end
    local valid = meter.Rate(limit.kind) and #limit.name <= meter.MaxNameBytes
      and within(limit.capacity, 1, meter.MaxTokens) and within(limit.tokens, 1, meter.MaxTokens)
      and within(limit.period, meter.MinPeriod, meter.MaxPeriod)
      and within(limit.firstRefill, -meter.MaxInstant, meter.MaxInstant)
    if not valid then
      return nil
    end
  end
  if #dropped > meter.MaxDropped or not within(count - #dropped, 1, meter.MaxLimits) then
    return nil
  end
  for i = count, count - #dropped + 1, -1 do
    policy[i] = nil
  end
  policy.header = packHeader(policy, policy)
  return policy, dropped, size
end

-- decode returns the bucket that data holds, or nil wherever Bucket.Decode
-- fails. The bucket shares the likely policy if it was written under that.
local function decode(data, likely)
  local policy, dropped, size = likely, nil, #likely.header
  if data:sub(1, size) ~= likely.header then
    policy, dropped, size = readStoredPolicy(data)
  end
  local count = policy and #policy
  local all = dropped and count + #dropped or count
  if not policy or #data ~= size + 16 + 16 * all then
    return nil
  end
  local at, pause, tokens, progress, offset = unpackAt('<i8i8i8i8', data, size + 1)
  if at < -meter.MaxInstant or at > meter.MaxInstant or pause < 0 or pause > meter.MaxWait then
    return nil
  end
  local bucket = {tokens, progress, policy = policy, at = at, pause = pause, changed = false}
  for i = 1, all do
    local limit = policy[i] or dropped[i - count]
    if i > 1 then
      tokens, progress, offset = unpackAt('<i8i8', data, offset)
    end
    if i <= count then
      bucket[2 * i - 1], bucket[2 * i] = tokens, progress
    else
      dropped[i - count] = {tokens, progress, policy = {limit}, at = at, pause = 0}
      bucket.dropped = dropped
    end
    local least, most = -meter.MaxInstant, meter.MaxInstant
    if meter.Continuous(limit.kind) then
      least, most = 0, limit.period - 1
    end
    if tokens < -meter.MaxBalance or tokens > meter.MaxBalance or progress < least or progress > most then
      return nil
    end
  end
  return bucket
end

local function encode(bucket)
  local policy = bucket.policy
  local header, rest = policy.header, ''
  if bucket.dropped then
    local limits = {unpack(policy)}
    for i, d in ipairs(bucket.dropped) do
      local l = d.policy[1]
      limits[#policy + i] = {
        kind = l.kind, capacity = l.capacity, tokens = l.tokens, period = l.period,
        firstRefill = l.firstRefill, name = string.char(255, i - 1) .. l.name,
      }
      rest = rest .. pack('<i8i8', d[1], d[2])
    end
    header = packHeader(policy, limits)
  end
  local data = pack('<c0i8i8i8i8', header, bucket.at, bucket.pause, bucket[1], bucket[2])
  for i = 2, #policy do
    data = pack('<c0i8i8', data, bucket[2 * i - 1], bucket[2 * i])
  end
  return bucket.dropped and data .. rest or data
end
