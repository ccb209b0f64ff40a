-- Endings that a webhook has yet to hear of. Each receiver has an outbox of its own, so a slow one holds up no other.

local RECEIVERS = 'hdanet:receivers'  -- each "host:port" whose outbox holds something

local function outbox(receiver) return 'hdanet:outbox:' .. receiver end  -- job -> when to try next
local function letter(id) return 'hdanet:letter:' .. id end              -- the record as it ended: the job may go sooner

local function post(job)
  call('COPY', key(job.id), letter(job.id))
  call('EXPIRE', letter(job.id), 2 * 24 * 3600)  -- for the case that no gateway sends webhooks any longer
  call('ZADD', outbox(job.receiver), 0, job.id)
  call('SADD', RECEIVERS, job.receiver)
end

local function unpost(receiver, id)
  call('DEL', letter(id))
  call('HSET', STATE, 'erased', 1)
  call('ZREM', outbox(receiver), id)
  if call('EXISTS', outbox(receiver)) == 0 then call('SREM', RECEIVERS, receiver) end
end

-- What is taken and never settled is due again when its lease runs out.
function steps.take_letters()
  local letters = {}
  for _, receiver in ipairs(call('SMEMBERS', RECEIVERS)) do
    local room = args.at_once - (args.busy[receiver] or 0)
    for _, id in ipairs(call('ZRANGEBYSCORE', outbox(receiver), '-inf', now, 'LIMIT', 0, room)) do
      if call('EXISTS', letter(id)) == 0 then
        unpost(receiver, id)
      else
        call('ZADD', outbox(receiver), now + args.lease, id)
        table.insert(letters, {receiver, call('HINCRBY', letter(id), 'deliveries', 1), call('HGETALL', letter(id))})
      end
    end
  end
  return letters
end

function steps.settle_letter()
  if call('EXISTS', letter(args.id)) == 0 then return end
  if args.outcome == 'retried' then
    call('ZADD', outbox(args.receiver), now + args.delay, args.id)
  else
    unpost(args.receiver, args.id)
  end
  count({['webhooks:' .. args.outcome] = 1})
end
