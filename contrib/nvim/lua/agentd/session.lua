-- Follows one session. Its log is the only state: all that is shown can be had again from the daemon.

local View = require("agentd.view")
local async = require("agentd.async")
local buffers = require("agentd.buffers")
local daemon = require("agentd.daemon")
local words = require("agentd.words")

---The wait for a daemon that is away doubles from the first of these to the second.
local MIN_WAIT_MS, MAX_WAIT_MS = 250, 8000
---An answer that comes sooner than this after a request appears was meant for the one before it.
local REFLEX_MS = 350

---An event, with the fields that this plugin reads. `rpc.discover` describes them all.
---@class agentd.Event
---@field type string
---@field seq? integer Its place in the log. An event that is not stored has none.
---@field [string] any

---@class agentd.Approval
---@field approvalId string
---@field sessionId string
---@field kind "permission"|"question"|"plan"|"changes"|"gate"
---@field title string
---@field previewParts? { text: string }[] The command, each file's diff, or the plan.
---@field reason? string
---@field always? string[] The rules that the decision `always` would save.
---@field forSession? { label: string } What the decision `session` would allow.
---@field choices? string[]

---@class agentd.Session
---@field id string
---@field cwd string
---@field view agentd.View
---@field approval? agentd.Approval The request that is shown, once it can be answered.
---@field private shown? agentd.Approval The oldest request that waits for the user.
---@field private cursor integer The `seq` of the last event that arrived.
---@field private history integer The `seq` up to which events happened before this editor came.
---@field private link? agentd.Link
---@field private wait_ms integer
---@field private wake? fun() Ends the wait for the daemon.
---@field private lookups integer
---@field private has_left boolean
local Session = {}
Session.__index = Session

---The events after which other requests may be waiting. A subagent's reach its parent's followers too.
local CHANGES_APPROVALS = { "approval.requested", "approval.answered", "agent.finished", "turn.finished" }

---Shows a session from its start, and then live, whichever client began it.
---@async
---@param id string The start of an id is enough.
---@return agentd.Session
function Session.attach(id)
  local found = daemon.call("session/get", { sessionId = id })
  local self = setmetatable({
    id = found.sessionId,
    cwd = found.cwd,
    view = View.new(found.sessionId),
    cursor = 0,
    history = found.lastSeq or 0,
    wait_ms = MIN_WAIT_MS,
    lookups = 0,
    has_left = false,
  }, Session)
  async.spawn(function()
    self:follow()
  end)
  return self
end

---Calls a method on this session.
---@async
---@param method string
---@param params? table
---@return table
function Session:call(method, params)
  return daemon.call(method, vim.tbl_extend("error", { sessionId = self.id }, params or {}))
end

---Stops following, and lets the SessionEnd hooks run. Work under way goes on.
---@async
function Session:leave()
  self.has_left = true
  if self.link then
    self.link:call("session/end", { sessionId = self.id })
    self.link:close()
  end
end

---Subscribes, and again after each lost connection. The cursor leaves no gap and no repeat.
---@async
---@package
function Session:follow()
  while not self.has_left do
    self.link = daemon.connect()
    if self.link then
      self:listen(self.link)
    end
    if not self.has_left then
      self.view:set_status("Lost the daemon. It goes on when it is back; :Agentd ask starts it.")
      self:wait()
    end
  end
end

---@async
---@private
function Session:wait()
  local timer = assert(vim.uv.new_timer())
  async.await(function(done)
    self.wake = function()
      self.wake = nil
      timer:close()
      done()
    end
    timer:start(self.wait_ms, 0, self.wake)
  end)
  self.wait_ms = math.min(2 * self.wait_ms, MAX_WAIT_MS)
end

---Looks for a lost daemon at once: a subcommand may just have started it.
function Session:hurry()
  if self.wake then
    self.wake()
  end
end

---Returns when the connection ends.
---@async
---@private
---@param link agentd.Link
function Session:listen(link)
  link.on_event = function(event)
    self:on_event(event)
  end
  local _, problem = link:call("session/subscribe", { sessionId = self.id, after = self.cursor })
  if not link.is_open or self.has_left then
    link:close()
    return
  elseif problem then
    link:close()
    error(problem, 0)
  end
  self.wait_ms = MIN_WAIT_MS
  self.view:set_status(nil)
  self:look_for_approvals()
  async.await(function(done)
    link.on_close = done
  end)
end

---@private
---@param event agentd.Event
function Session:on_event(event)
  self.cursor = event.seq or self.cursor
  self.view:add(event)
  if event.seq and event.seq <= self.history then
    return
  end
  if vim.list_contains(CHANGES_APPROVALS, event.type) then
    self:look_for_approvals()
  end
  for _, name in ipairs(buffers.reload(event)) do
    self.view:warn(
      name .. " changed on disk, and its buffer has unsaved changes: :edit! loads it, :write! overwrites it"
    )
  end
end

---Asks what waits, and does not gather it from events, so a request that another client has answered never shows.
---@private
function Session:look_for_approvals()
  self.lookups = self.lookups + 1
  local lookup = self.lookups
  async.spawn(function()
    local listed = self.link and self.link:call("approval/list", { sessionId = self.id })
    if listed and lookup == self.lookups and not vim.deep_equal(listed.approvals[1], self.shown) then
      self:offer(listed.approvals[1])
    end
  end)
end

---Shows a request, and a moment later the commands that answer it, which work from then on.
---@private
---@param approval? agentd.Approval
function Session:offer(approval)
  self.shown, self.approval = approval, nil
  local request = approval and words.request(approval, self.id) or {}
  self.view:set_request(request)
  if approval then
    self.view:show()
    vim.defer_fn(function()
      if self.shown == approval then
        self.approval = approval
        self.view:set_request(vim.list_extend(request, { words.answers(approval) }))
      end
    end, REFLEX_MS)
  end
end

return Session
