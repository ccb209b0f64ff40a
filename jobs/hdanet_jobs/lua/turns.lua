-- Keys take turns by work done: start-time fair queueing (Goyal, Vin and Cheng), in each size class.
--
-- RQ hands out the head of a queue. So after each change, the oldest job of the owner with the earliest turn is moved
-- there. Starting a job puts its owner's turn back by the job's cost. No turn is earlier than that of the job that
-- started last, so a key cannot save up while it is idle.

local TURNS = 'hdanet:turns'  -- "size class:owner" -> its turn, in pixels of work

local function owners(queue) return 'hdanet:owners:' .. queue end                     -- those with a job in the queue
local function line(queue, owner) return 'hdanet:line:' .. queue .. ':' .. owner end  -- their jobs there, by age
local function account(queue, owner) return queue:match('hdanet%-(%a+)') .. ':' .. owner end

local function turn(queue, owner)
  local turns = call('HMGET', TURNS, account(queue, owner), account(queue, EVERYONE))
  return math.max(tonumber(turns[1] or 0), tonumber(turns[2] or 0))
end

local function charge(job)
  local start = turn(job.queue, job.owner)
  call('HSET', TURNS, account(job.queue, EVERYONE), start, account(job.queue, job.owner), start + (job.cost or 1e5))
end

-- Of two candidates, either of which may be nil.
local function earlier_of(a, b)
  if not (a and b) then return a or b end
  return (a.turn < b.turn or (a.turn == b.turn and a.since <= b.since)) and a or b
end

local function drop_from_line(queue, owner, id)
  local dropped = call('ZREM', line(queue, owner), id) > 0
  if dropped and call('EXISTS', line(queue, owner)) == 0 then call('SREM', owners(queue), owner) end
  return dropped
end

local function promote(queue)
  local waiting, best = call('SMEMBERS', owners(queue)), nil
  if #waiting < 2 then return end
  for _, owner in ipairs(waiting) do
    local oldest = call('ZRANGE', line(queue, owner), 0, 0, 'WITHSCORES')
    local candidate = {id = oldest[1], since = tonumber(oldest[2]), turn = turn(queue, owner), queue = queue, owner = owner}
    best = earlier_of(best, candidate)
  end
  if call('HGET', key(best.id), 'status') ~= 'queued' then  -- a worker of an earlier release has taken it
    drop_from_line(queue, best.owner, best.id)
    return promote(queue)
  end
  if rq.first(queue, 1)[1] ~= best.id and rq.remove(queue, best.id) then rq.push_front(best) end
end

local function join_line(job)
  call('ZADD', line(job.queue, job.owner), job.created_at, job.id)
  call('SADD', owners(job.queue), job.owner)
  promote(job.queue)
end

local function leave_line(job)
  if drop_from_line(job.queue, job.owner, job.id) then promote(job.queue) end
end

-- 1 for the next to start. It takes the jobs of a queue to be of equal cost.
local function position(job)
  local rank = call('ZRANK', line(job.queue, job.owner), job.id)
  if not rank then return 1 end
  local place, own_turn = rank + 1, turn(job.queue, job.owner)
  for _, other in ipairs(call('SMEMBERS', owners(job.queue))) do
    if other ~= job.owner then
      place = place + math.min(call('ZCARD', line(job.queue, other)), rank + (turn(job.queue, other) < own_turn and 1 or 0))
    end
  end
  return place
end

-- A job's record, as a reply.
local function record(id)
  local flat = call('HGETALL', key(id))
  local job = call('HMGET', key(id), 'status', 'queue', 'owner')
  if job[1] == 'queued' then
    table.insert(flat, 'queue_position')
    table.insert(flat, position({id = id, queue = job[2], owner = job[3]}))
  end
  return flat
end
