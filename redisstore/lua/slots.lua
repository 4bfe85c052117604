-- In-flight limits, as in internal/meter/slots.go. A record is a list of holders,
-- each with an id, a count and an expiry. A holder whose count is 0 has gone.

local function slotsKind()
  local slots = {}

  function slots.decode(data)
    local size = #data
    if size < 26 or (size - 26) % 24 ~= 0 or size > 26 + 24 * meter.MaxHolders then
      return nil
    end
    local at, pause, capacity = unpackAt('<i8i8i8', data, 3)
    local record = {policy = false, changed = false, at = at, pause = pause, capacity = capacity}
    local seen = {}
    for from = 27, size, 24 do
      local id, count, expires = unpackAt('<i8i8i8', data, from)
      if seen[id] or id < 1 or id > meter.MaxHolderID or count < 1 or count > meter.MaxBalance
        or expires < -meter.MaxInstant or expires > meter.MaxInstant then
        return nil
      end
      record[#record + 1], seen[id] = {id, count, expires}, true
    end
    return capacity >= 1 and capacity <= meter.MaxTokens and record
  end

  function slots.encode(record, prefix)
    local parts = {pack('<c0i8i8i8', prefix, record.at, record.pause, record.capacity)}
    for i = 1, #record do
      if record[i][2] > 0 then
        parts[#parts + 1] = pack('<i8i8i8', unpack(record[i]))
      end
    end
    return table.concat(parts)
  end

  -- keepHolders drops the holders that expire by t.
  local function keepHolders(record, t)
    local kept = 0
    record.byID = nil
    for i = 1, #record do
      local holder = record[i]
      record[i] = nil
      if holder[3] > t and holder[2] > 0 then
        kept = kept + 1
        record[kept] = holder
      end
    end
  end

  function slots.create(record)
    record.capacity = record.policy[1].capacity
    keepHolders(record, math.huge)
  end

  -- All of a batch happens at one instant, so holders expire only once in it.
  function slots.advance(record, verb)
    if not record.advanced then
      record.advanced = true
      keepHolders(record, record.at)
    end
    if meter.Converts(verb) then
      record.capacity = record.policy[1].capacity
    end
  end

  function slots.retention(record)
    local longest = 0
    for i = 1, #record do
      longest = max(longest, record[i][2] > 0 and record[i][3] - record.at or 0)
    end
    return longest
  end

  -- survey returns the caller's holder, if it has one. It counts the slots and the holders once
  -- for the whole batch, as a key can have thousands of permits. A huge sum is not exact, so is not kept.
  local function survey(record)
    if not record.byID or record.held > meter.MaxBalance then
      local byID, held, holders = {}, 0, 0
      for i = 1, #record do
        local holder = record[i]
        if holder[2] > 0 then
          byID[holder[1]], held, holders = holder, held + holder[2], holders + 1
        end
      end
      record.byID, record.held, record.holders = byID, held, holders
    end
    return record.byID[record.policy.terms[2]]
  end

  function slots.judge(record, verb, n)
    if not (meter.Refusable(verb) or meter.Waits(verb)) then
      return n
    end
    local own = survey(record)
    return record.pause == 0 and n <= record.capacity - record.held and (own or record.holders < meter.MaxHolders) and n or nil, 0
  end

  function slots.commit(record, verb, n)
    local terms, holder = record.policy.terms, survey(record)
    local expires = record.at + terms[1]
    if verb == meter.Reset then
      return keepHolders(record, math.huge)
    elseif verb == meter.Free then
      n = 0
    elseif meter.Refusable(verb) then
      n = n + (holder and holder[2] or 0)
    elseif meter.Returns(verb) and holder then
      n, expires = max(0, holder[2] - n), holder[3]
    elseif verb ~= meter.Hold then
      return
    end
    if not holder then
      if n == 0 or record.holders >= meter.MaxHolders then
        return
      end
      holder = {terms[2], 0, 0}
      record[#record + 1], record.byID[terms[2]], record.holders = holder, holder, record.holders + 1
    elseif n == 0 then
      record.byID[terms[2]], record.holders = nil, record.holders - 1
    end
    if record.held <= meter.MaxBalance then
      record.held = record.held - holder[2] + n
    end
    holder[2], holder[3] = n, expires < meter.MaxInstant and expires or meter.MaxInstant
  end

  return slots
end
