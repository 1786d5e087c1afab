-- One connection to the daemon: JSON-RPC 2.0 on a Unix socket, one JSON text a line, with no handshake.

local async = require("agentd.async")

---@class agentd.Link
---@field is_open boolean
---@field on_event fun(event: agentd.Event) Gets the events of every subscription on this connection.
---@field on_close fun()
---@field private pipe uv.uv_pipe_t
---@field private unfinished string The start of a line whose end has not arrived.
---@field private last_id integer
---@field private waiting table<integer, fun(response: table)>
local Link = {}
Link.__index = Link

local function ignore() end

---Gives nil if no daemon of this user's listens there.
---@async
---@param socket string
---@return agentd.Link?
function Link.open(socket)
  local file = vim.uv.fs_stat(socket)
  -- Requests carry the user's keys.
  if not file or file.uid ~= vim.uv.getuid() then
    return nil
  end
  local pipe = assert(vim.uv.new_pipe())
  local problem = async.await(function(done)
    pipe:connect(socket, done)
  end)
  if problem then
    pipe:close()
    return nil
  end
  local self = setmetatable({ is_open = true, pipe = pipe, unfinished = "", last_id = 0, waiting = {} }, Link)
  self.on_event, self.on_close = ignore, ignore
  pipe:read_start(vim.schedule_wrap(function(_, bytes)
    self:read(bytes)
  end))
  return self
end

---Calls a method, and gives its result or else the daemon's words on what went wrong.
---@async
---@param method string
---@param params table
---@return table? result
---@return string? problem
function Link:call(method, params)
  if not self.is_open then
    return nil, "lost the daemon"
  end
  self.last_id = self.last_id + 1
  local request = { jsonrpc = "2.0", id = self.last_id, method = method, params = params }
  local response = async.await(function(done)
    self.waiting[request.id] = done
    self.pipe:write(vim.json.encode(request) .. "\n")
  end)
  return response.result, response.error and response.error.message
end

---@param reason? string What the calls under way are told.
function Link:close(reason)
  if not self.is_open then
    return
  end
  self.is_open = false
  self.pipe:close()
  for _, done in pairs(self.waiting) do
    done({ error = { message = reason or "lost the daemon" } })
  end
  self.on_close()
end

---@package
---@param bytes? string Any part of the stream, or nil at its end.
function Link:read(bytes)
  if not bytes then
    self:close()
    return
  end
  local lines = vim.split(bytes, "\n", { plain = true })
  lines[1] = self.unfinished .. lines[1]
  self.unfinished = table.remove(lines)
  for _, line in ipairs(lines) do
    if self.is_open then
      self:receive(vim.json.decode(line, { luanil = { object = true } }))
    end
  end
end

---@private
---@param message table
function Link:receive(message)
  if message.method then
    -- A failure here must not lose the answers that came in the same read.
    local is_ok, problem = pcall(self.on_event, message.params.result)
    if not is_ok then
      vim.notify("agentd: " .. tostring(problem), vim.log.levels.ERROR)
    end
  elseif message.id then
    -- Answers may overtake each other.
    local done = self.waiting[message.id] or ignore
    self.waiting[message.id] = nil
    done(message)
  else
    -- The daemon could not read a request, so it cannot say which one it refuses.
    self:close(message.error.message)
  end
end

return Link
