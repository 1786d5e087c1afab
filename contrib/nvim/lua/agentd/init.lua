-- The subcommands of :Agentd. Each is a call or two to the daemon; what comes of it is shown by the session's events.

local Session = require("agentd.session")
local async = require("agentd.async")
local buffers = require("agentd.buffers")
local daemon = require("agentd.daemon")

local M = {}

local MODES = { "default", "acceptEdits", "plan", "dontAsk", "auto", "bypassPermissions" }
local LEAVE_MS = 1000

---What the user typed and saw, taken at once: the editor goes on while a subcommand waits for the daemon.
---@class agentd.Input
---@field text? string
---@field has_bang? boolean
---@field attachment? agentd.Attachment
---@field approval? agentd.Approval

---@type agentd.Session?
local current

---While the user types a command, the request that was shown when they began. Another may take its place meanwhile.
---@type { approval?: agentd.Approval }?
local typing

---@return agentd.Approval?
local function shown_approval()
  return current and current.view:exists() and current.approval or nil
end

---@return agentd.Session
local function session()
  return current or error("there is no session yet: use :Agentd ask, or :Agentd attach", 0)
end

---@async
---@param id string
local function switch_to(id)
  local previous = current
  current = Session.attach(id)
  if previous then
    previous.view:close()
    previous:leave()
  end
  current.view:show()
  if not daemon.call("workspace/status", { cwd = current.cwd }).trusted then
    current.view:warn("This project's hooks, servers and allow rules are off until you run `agentctl trust` in it.")
  end
end

---@async
---@param input agentd.Input
---@param decision "allow"|"always"|"session"|"deny"
local function decide(input, decision)
  local approval = input.approval or error("nothing waits for an answer yet", 0)
  local answer = { approvalId = approval.approvalId, decision = decision, message = input.text, env = daemon.env() }
  daemon.call("approval/answer", answer)
end

---":Agentd always run the tests" is a prompt whose "ask" was forgotten, and must decide nothing.
---@param name string
---@param input agentd.Input
local function refuse_text(name, input)
  if input.text then
    error(name .. " takes no text: to send a prompt, use :Agentd ask", 0)
  end
end

---@type table<string, async fun(input: agentd.Input)>
local subcommands = {}

function subcommands.new(input)
  local params = { cwd = vim.fn.getcwd(), permissionMode = input.text, env = daemon.env() }
  switch_to(daemon.call("session/create", params).sessionId)
end

function subcommands.attach(input)
  if input.text then
    return switch_to(input.text)
  end
  local sessions = vim.tbl_filter(function(listed)
    return not listed.parentId and not listed.agent
  end, daemon.call("session/list", { cwd = vim.fn.getcwd() }).sessions)
  switch_to((sessions[1] or error("this folder has no session", 0)).sessionId)
end

function subcommands.show()
  if session().view:exists() then
    session().view:show()
  else
    switch_to(session().id)
  end
end

function subcommands.ask(input)
  if not input.text then
    error("say what you want: :Agentd ask {prompt}", 0)
  end
  if current then
    subcommands.show({})
  else
    subcommands.new({})
  end
  session():call("session/prompt", {
    text = input.text,
    attachments = input.attachment and { input.attachment },
    -- It joins the turn under way, or begins one if there is none.
    delivery = "steer",
    options = { attended = true },
    env = daemon.env(),
  })
end

function subcommands.allow(input)
  -- ":Agentd allow empty names" is a prompt whose "ask" was forgotten.
  if input.text and not input.has_bang then
    error("allow takes no text: to add a note, use :Agentd! allow, and to send a prompt, :Agentd ask", 0)
  end
  decide(input, "allow")
end

function subcommands.answer(input)
  if input.approval and (input.approval.kind ~= "question" or not input.text) then
    error("answer takes the text that a question asks for: anything else takes allow or deny", 0)
  end
  decide(input, "allow")
end

function subcommands.always(input)
  refuse_text("always", input)
  decide(input, "always")
end

function subcommands.session(input)
  refuse_text("session", input)
  if input.approval and not input.approval.forSession then
    error("this request offers nothing for the session: use allow or deny", 0)
  end
  decide(input, "session")
end

function subcommands.deny(input)
  decide(input, "deny")
end

function subcommands.cancel(input)
  refuse_text("cancel", input)
  session():call("session/cancel")
end

function subcommands.resume(input)
  local dollars = input.text and (tonumber(input.text) or error("the budget is a number of dollars", 0))
  session():call("session/resume", { maxCost = dollars, env = daemon.env() })
end

function subcommands.mode(input)
  vim.notify("agentd: the mode is " .. session():call("session/update", { permissionMode = input.text }).permissionMode)
end

---@return string[]
local function names()
  return vim.fn.sort(vim.tbl_keys(subcommands))
end

---Runs `:Agentd`.
---@param command vim.api.keyset.create_user_command.command_args
function M.run(command)
  local name, text = vim.trim(command.args):match("^(%S*)%s*(.*)$")
  local range = command.range > 0 and { command.line1, command.line2 } or {}
  ---@type agentd.Input
  local input = {
    text = text ~= "" and text or nil,
    has_bang = command.bang,
    attachment = name == "ask" and buffers.attachment(range[1], range[2]) or nil,
    approval = (typing or { approval = shown_approval() }).approval,
  }
  async.enqueue(function()
    local subcommand = subcommands[name == "" and "show" or name]
      or error(("%s is no subcommand: use %s"):format(name, table.concat(names(), ", ")), 0)
    subcommand(input)
  end)
  async.enqueue(function()
    if current then
      current:hurry()
    end
  end)
end

---Completes `:Agentd`.
---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  local name = line:match("^%S+%s+(%S+)%s")
  local candidates = not name and names() or (name == "new" or name == "mode") and MODES or {}
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

local group = vim.api.nvim_create_augroup("agentd", {})

vim.api.nvim_create_autocmd("CmdlineEnter", {
  group = group,
  pattern = ":",
  callback = function()
    typing = { approval = shown_approval() }
  end,
})

vim.api.nvim_create_autocmd("CmdlineLeave", {
  group = group,
  pattern = ":",
  -- The command runs after this event.
  callback = function()
    local ended = typing
    vim.schedule(function()
      typing = typing ~= ended and typing or nil
    end)
  end,
})

vim.api.nvim_create_autocmd("VimLeavePre", {
  group = group,
  callback = function()
    local has_left = false
    async.enqueue(function()
      if current then
        current:leave()
      end
      has_left = true
    end)
    vim.wait(LEAVE_MS, function()
      return has_left
    end)
  end,
})

return M
