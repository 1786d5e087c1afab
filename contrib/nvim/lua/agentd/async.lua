-- Coroutines, so that code which waits for the daemon reads from top to bottom and never blocks the editor.

local M = {}

---Starts `work`, which may call `await`. An error in it is shown to the user.
---@param work async fun()
function M.spawn(work)
  coroutine.wrap(function()
    local ok, problem = pcall(work)
    if not ok then
      vim.notify("agentd: " .. tostring(problem), vim.log.levels.ERROR)
    end
  end)()
end

---Waits until `start` calls `done`, and returns the arguments of that call. It goes on in the main loop, where
---Neovim's API may be used.
---@async
---@param start fun(done: function)
---@return any ...
function M.await(start)
  local thread = coroutine.running()
  start(vim.schedule_wrap(function(...)
    assert(coroutine.resume(thread, ...))
  end))
  return coroutine.yield()
end

---@type (async fun())[]
local queue = {}

---Like `spawn`, but only after all that was queued before it has ended.
---@param work async fun()
function M.enqueue(work)
  local function run_first()
    M.spawn(function()
      local ok, problem = pcall(queue[1])
      table.remove(queue, 1)
      if queue[1] then
        run_first()
      end
      if not ok then
        error(problem, 0)
      end
    end)
  end
  table.insert(queue, work)
  if #queue == 1 then
    run_first()
  end
end

return M
