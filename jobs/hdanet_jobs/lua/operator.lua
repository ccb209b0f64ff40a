-- The steps of `hdanet keys`, `pause` and `resume`.

function steps.keys()
  return call('HVALS', API_KEYS)
end

function steps.add_key()
  for _, stored in ipairs(steps.keys()) do
    local other = cjson.decode(stored)
    if other.name == args.name and not other.revoked and stored ~= args.key then return false end
  end
  call('HSET', API_KEYS, args.owner, args.key)
  return true
end

-- The key stays, marked, so that revoking the last one does not open the service. Gives how many jobs were stopped.
function steps.revoke_key()
  call('HSET', API_KEYS, args.owner, args.key)
  local stopped = 0
  for _, status in ipairs({'queued', 'processing'}) do
    for _, text in ipairs(call('ZRANGE', index(args.owner, status), 0, -1)) do
      local job = load(text:match(':(.*)'))
      if is_open(job) then
        finish(job, 'canceled')
        stopped = stopped + 1
      end
    end
  end
  return stopped
end

function steps.clear_keys()
  call('DEL', API_KEYS)
end

function steps.set_paused()
  if args.paused then call('HSET', STATE, 'paused', 1) else call('HDEL', STATE, 'paused') end
end

function steps.open_jobs()
  return call('ZCARD', WAITING) + call('ZCARD', index(EVERYONE, 'processing'))
end
