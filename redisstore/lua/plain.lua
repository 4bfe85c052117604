-- A short cut for plain claims: takes without a wait, under one greedy limit,
-- of a key that the batch does nothing else with. It builds no tables and none
-- of the functions below, which is most of the cost of a small batch. A claim
-- whose bucket is at all unusual is left to them.

local remaining = claims:sub(offset + plainClaims * claimBytes)
do
  local KEYS, format = KEYS, string.format
  local current, header, layout, keep, capacity, rate, period
  for _ = 1, plainClaims do
    local k, p, times, n = unpackAt('<HHxxHd', claims, offset)
    if p ~= current then
      current, header = p, ARGV[2 * p]
      keep, capacity, rate, period = unpackAt('<i8xxi8i8i8', header, 6)
      layout = '<c' .. #header .. 'i8i8i8i8'
    end

    local data, tokens, fraction = reply[k], nil, 0
    if not data then
      tokens = unpackAt('<i8', ARGV[2 * p + 1], 2)
    elseif #data == #header + 32 then
      local stored, at, pause, held, progress = unpackAt(layout, data)
      local elapsed = now - at
      if stored == header and elapsed >= 0 and elapsed < keep and pause == 0 and at >= -meter.MaxInstant
        and held >= -meter.MaxBalance and held < capacity and progress >= 0 and progress < period then
        tokens, fraction = mulAddDiv(elapsed, rate, progress, period)
        tokens = tokens + held
        if tokens >= capacity then
          tokens, fraction = capacity, 0
        end
      end
    end

    local written
    if tokens then
      if tokens >= n * times then
        tokens = tokens - n * times
      elseif tokens > 0 then
        tokens = tokens % n
      end
      local untilFull = 0
      if tokens < capacity then
        untilFull = mulAddDiv(capacity - tokens - 1, period, period - fraction + rate - 1, rate)
      end
      local ttl = (untilFull < meter.MaxWait and untilFull or meter.MaxWait) + keep
      local state, millis = pack(layout, header, now, 0, tokens, fraction), format('%d', (ttl + 999) / 1000)
      if data then
        written = call('SET', KEYS[k], state, 'PX', millis)
      else
        -- NX fails on a key of another type, which MGET reads as nil.
        written = call('SET', KEYS[k], state, 'PX', millis, 'NX')
      end
    end
    if not written then
      remaining = remaining .. claims:sub(offset, offset + claimBytes - 1)
    end
    offset = offset + claimBytes
  end
end
if remaining == '' then
  return reply
end
