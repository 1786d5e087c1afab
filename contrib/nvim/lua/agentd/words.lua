-- What events and requests look like. All is plain text, so nothing that a model wrote can hide anything.

local M = {}

---Some lines of text, and their highlight group.
---@alias agentd.Block { [1]: string, [2]: string? }

---The ranges of characters that are invisible, reorder text, or pass for a space or a line break. Neovim itself shows
---the other control characters.
local UNSEEN = {
  { 0x0D, 0x0D },
  { 0x80, 0xA0 },
  { 0xAD, 0xAD },
  { 0x34F, 0x34F },
  { 0x61C, 0x61C },
  { 0x115F, 0x1160 },
  { 0x1680, 0x1680 },
  { 0x17B4, 0x17B5 },
  { 0x180B, 0x180F },
  { 0x2000, 0x200F },
  { 0x2028, 0x202F },
  { 0x205F, 0x206F },
  { 0x2800, 0x2800 },
  { 0x3000, 0x3000 },
  { 0x3164, 0x3164 },
  { 0xFE00, 0xFE0D },
  { 0xFEFF, 0xFEFF },
  { 0xFFA0, 0xFFA0 },
  { 0xFFF0, 0xFFFB },
  { 0x1BCA0, 0x1BCA3 },
  { 0x1D173, 0x1D17A },
  { 0xE0000, 0xE0FFF },
}

---Writes out the characters of a request that the user could not see.
---@param text string
---@return string
local function reveal(text)
  local revealed = text:gsub("[\r\194-\244][\128-\191]*", function(character)
    local code = vim.fn.char2nr(character)
    for _, range in ipairs(UNSEEN) do
      if range[1] <= code and code <= range[2] then
        return ("<U+%04X>"):format(code)
      end
    end
  end)
  return revealed
end

---Quotes the lines of a text that would pass for the user's.
---@param text string
---@return string
function M.not_as_user(text)
  return ("\n" .. text):gsub("\n( *>)", "\n│ %1"):sub(2)
end

---@param text string
---@return string
local function first_line(text)
  return vim.trim(text):match("[^\n]*")
end

---@type table<string, fun(event: agentd.Event): string?, string?>
local EVENTS = {
  ["message.user"] = function(event)
    local attached = event.attachments and "\n[" .. table.concat(event.attachments, ", ") .. "]" or ""
    return "\n> " .. (event.text .. attached):gsub("\n", "\n> ") .. "\n", "Title"
  end,
  ["message.assistant"] = function(event)
    return event.text ~= "" and event.text or nil
  end,
  ["tool.started"] = function(event)
    return "• " .. event.title, "Comment"
  end,
  ["tool.finished"] = function(event)
    if event.status ~= "ok" then
      return ("  %s %s: %s"):format(event.name, event.status, first_line(event.output)), "WarningMsg"
    end
  end,
  ["check.finished"] = function(event)
    return ("Check %s: %s"):format(event.verdict, event.name), "Comment"
  end,
  ["session.warning"] = function(event)
    return event.message, "WarningMsg"
  end,
  ["turn.paused"] = function(event)
    return "Paused: " .. event.message .. (event["until"] and "" or "\n:Agentd resume goes on."), "WarningMsg"
  end,
  ["turn.finished"] = function(event)
    if event.error then
      return "[failed] " .. event.error, "ErrorMsg"
    end
    return "[" .. event.status .. "]", "Comment"
  end,
}

---An event of a type that is not listed has no lines: later daemons will send more types.
---@param event agentd.Event
---@return agentd.Block[]
function M.event(event)
  local text, group
  if EVENTS[event.type] then
    text, group = EVENTS[event.type](event)
  end
  if text and event.type ~= "message.user" then
    text = M.not_as_user(text)
  end
  return text and { { text, group } } or {}
end

---@param approval agentd.Approval
---@param session string The id of the session that is shown.
---@return agentd.Block[]
function M.request(approval, session)
  local asker = approval.sessionId ~= session and "A subagent asks: " or ""
  local blocks = { { "\n? " .. asker .. M.not_as_user(reveal(approval.title)), "Question" } }
  if approval.kind == "question" then
    for _, choice in ipairs(approval.choices or {}) do
      table.insert(blocks, { "- " .. choice })
    end
    return blocks
  end
  for _, part in ipairs(approval.previewParts or {}) do
    table.insert(blocks, { (reveal(part.text):gsub("\n+$", "")) })
  end
  if approval.reason then
    table.insert(blocks, { reveal(approval.reason), "Comment" })
  end
  return blocks
end

---The commands that answer a request.
---@param approval agentd.Approval
---@return agentd.Block
function M.answers(approval)
  if approval.kind == "question" then
    return { ":Agentd answer {text}", "Question" }
  end
  local always = approval.always and "\n:Agentd always saves " .. reveal(table.concat(approval.always, ", ")) or ""
  local offer = approval.forSession
  local session = offer and "\n:Agentd session allows " .. offer.label .. " in this session" or ""
  return { ":Agentd allow, or :Agentd deny [what to do instead]" .. always .. session, "Question" }
end

return M
