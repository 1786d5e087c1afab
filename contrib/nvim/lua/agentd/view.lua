-- A session in a buffer: the lines that are settled, and under them a tail that is drawn anew at each change.

local words = require("agentd.words")

local HIGHLIGHTS = vim.api.nvim_create_namespace("agentd")

---@class agentd.View
---@field private buffer integer
---@field private settled integer How many lines are final.
---@field private draft? { id: string, text: string } The reply that is arriving.
---@field private gate? string The id of the latest call that only asks.
---@field private request agentd.Block[]
---@field private status? string
local View = {}
View.__index = View

---@param session string
---@return agentd.View
function View.new(session)
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(buffer, ("agentd://%s/%d"):format(session:sub(1, 8), buffer))
  -- It holds what a model wrote.
  vim.bo[buffer].modeline = false
  vim.bo[buffer].filetype = "agentd"
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].undolevels = -1
  return setmetatable({ buffer = buffer, settled = 0, request = {} }, View)
end

---Whether the user has not deleted its buffer.
---@return boolean
function View:exists()
  return vim.api.nvim_buf_is_loaded(self.buffer)
end

---Opens it beside the current window, which keeps the focus.
function View:show()
  if self:exists() and vim.fn.bufwinid(self.buffer) == -1 then
    local window = vim.api.nvim_open_win(self.buffer, false, { split = "right", win = -1, style = "minimal" })
    vim.wo[window].wrap, vim.wo[window].linebreak = true, true
    vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(self.buffer), 0 })
  end
end

function View:close()
  if vim.api.nvim_buf_is_valid(self.buffer) then
    vim.api.nvim_buf_delete(self.buffer, { force = true })
  end
end

---@param event agentd.Event
function View:add(event)
  if event.type == "message.delta" then
    self:add_delta(event)
    return
  end
  -- A whole message replaces its deltas. Those of a reply that broke off, or that a crash cut, are void.
  if vim.list_contains({ "message.assistant", "message.discarded", "turn.recovered", "turn.finished" }, event.type) then
    self.draft = nil
  end
  -- A gate's call runs no tool, and shows as its approval.
  if event.type == "call.queued" and event.asks then
    self.gate = event.callId
  elseif event.type == "tool.started" and event.callId == self.gate then
    return
  end
  self:draw(words.event(event))
end

---@param text string
function View:warn(text)
  self:draw({ { text, "WarningMsg" } })
  self:show()
end

---@param request agentd.Block[]
function View:set_request(request)
  self.request = request
  self:draw({})
end

---@param status? string
function View:set_status(status)
  if status ~= self.status then
    self.status = status
    self:draw({})
  end
end

---@private
---@param delta agentd.Event
function View:add_delta(delta)
  if delta.channel == "text" then
    local before = self.draft and self.draft.id == delta.messageId and self.draft.text or ""
    -- The offset counts bytes, as Lua does. After a reconnection the text so far is sent again, from 0.
    self.draft = { id = delta.messageId, text = before:sub(1, delta.offset) .. delta.text }
    self:draw({})
  end
end

---Settles more lines, and draws the tail. A cursor on the last line stays on the last line.
---@private
---@param blocks agentd.Block[]
function View:draw(blocks)
  if not self:exists() then
    return
  end
  local last = vim.api.nvim_buf_line_count(self.buffer)
  local following = vim.tbl_filter(function(window)
    return vim.api.nvim_win_get_cursor(window)[1] == last
  end, vim.fn.win_findbuf(self.buffer))

  local tail = self.draft and { { words.not_as_user(self.draft.text) } } or {}
  vim.list_extend(tail, self.request)
  table.insert(tail, { self.status or "", "WarningMsg" })
  self.settled = self:write(self.settled, blocks)
  last = self:write(self.settled, tail)

  for _, window in ipairs(following) do
    vim.api.nvim_win_set_cursor(window, { last, 0 })
  end
end

---Replaces all from `row` on.
---@private
---@param row integer
---@param blocks agentd.Block[]
---@return integer row The one after the last that was written.
function View:write(row, blocks)
  vim.bo[self.buffer].modifiable = true
  for _, block in ipairs(blocks) do
    local lines = vim.split(block[1], "\r?\n")
    vim.api.nvim_buf_clear_namespace(self.buffer, HIGHLIGHTS, row, -1)
    vim.api.nvim_buf_set_lines(self.buffer, row, -1, false, lines)
    local extent = { end_row = row + #lines - 1, end_col = #lines[#lines], hl_group = block[2] }
    vim.api.nvim_buf_set_extmark(self.buffer, HIGHLIGHTS, row, 0, extent)
    row = row + #lines
  end
  vim.bo[self.buffer].modifiable = false
  return row
end

return View
