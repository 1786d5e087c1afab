-- Finds the daemon, and calls it. It keeps no state for a connection, so each call can have one of its own.

local Link = require("agentd.link")
local async = require("agentd.async")

local M = {}

---@type string?
local socket

---Connects to the daemon if it runs. It starts none.
---@async
---@return agentd.Link?
function M.connect()
  return socket and Link.open(socket) or nil
end

---Has `agentctl` start the daemon if none runs, and say where it listens.
---@async
local function start()
  local agentctl = vim.g.agentd_agentctl or "agentctl"
  if vim.fn.executable(agentctl) == 0 then
    error(agentctl .. " was not found: put it on PATH, or set g:agentd_agentctl", 0)
  end
  ---@type vim.SystemCompleted
  local ran = async.await(function(done)
    vim.system({ agentctl, "daemon", "start", "--json" }, {}, done)
  end)
  if ran.code ~= 0 then
    error(vim.trim(ran.stderr), 0)
  end
  socket = vim.json.decode(ran.stdout).socket
end

---JSON carries nothing else, and `vim.json` does not check.
---@param value any
---@return boolean
local function is_utf8(value)
  return (pcall(vim.fn.json_encode, value))
end

---Calls a method, and raises the daemon's error if it refuses.
---@async
---@param method string
---@param params table
---@return table
function M.call(method, params)
  if not is_utf8(params) then
    error("the prompt or the buffer has bytes that are not UTF-8: 8g8 finds them", 0)
  end
  local link = M.connect()
  if not link then
    start()
    link = M.connect() or error("the daemon does not answer: see `agentctl daemon logs`", 0)
  end
  local result, problem = link:call(method, params)
  link:close()
  return result or error(problem, 0)
end

---Neovim's environment, in which the daemon runs commands and looks for keys.
---@return table<string, string>
function M.env()
  local env = vim.empty_dict()
  for name, value in pairs(vim.uv.os_environ()) do
    if is_utf8(name .. value) then
      env[name] = value
    end
  end
  return env
end

return M
