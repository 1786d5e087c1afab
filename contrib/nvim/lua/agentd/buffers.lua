-- The user's buffers. The agent works on the disk: what is unsaved goes to it as an attachment, and what it writes is
-- loaded only where nothing would be lost.

local M = {}

---@class agentd.Attachment
---@field type "file"|"buffer"
---@field path string
---@field text? string
---@field startLine? integer
---@field endLine? integer

---What goes with a prompt: the lines `first` to `last` of the current buffer, or without them all of it if it is unsaved.
---@param first? integer
---@param last? integer
---@return agentd.Attachment?
function M.attachment(first, last)
  local path, is_file = vim.api.nvim_buf_get_name(0), vim.bo.buftype == ""
  if not first and not (is_file and vim.bo.modified) then
    return nil
  end
  if is_file and not vim.bo.modified and vim.fn.filereadable(path) == 1 then
    return { type = "file", path = path, startLine = first, endLine = last }
  end
  local text = table.concat(vim.api.nvim_buf_get_lines(0, (first or 1) - 1, last or -1, true), "\n")
  return { type = "buffer", path = path ~= "" and path or "[No Name]", text = text, startLine = first }
end

---Reloads the buffers whose files have changed, if the event is one that follows a change.
---@param event agentd.Event
---@return string[] conflicts The names of those that were left alone, because they are unsaved.
function M.reload(event)
  local conflicts = {}
  if not vim.list_contains({ "tool.finished", "checkpoint.created", "files.restored" }, event.type) then
    return conflicts
  end
  for _, buffer in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    if buffer.changed == 0 then
      -- Each is looked at, since only the checkpoint at the turn's end says what a command wrote.
      vim.cmd(("silent! checktime %d"):format(buffer.bufnr))
    elseif vim.list_contains(event.paths or {}, vim.fn.resolve(buffer.name)) then
      table.insert(conflicts, vim.fn.fnamemodify(buffer.name, ":."))
    end
  end
  return conflicts
end

return M
