-- Lets a test use Neovim as a person would. Each line of stdin is a JSON list of an action and its arguments,
-- and gets one line of JSON back.

-- luacheck: globals vim

local PATIENCE_MS = 60000

---@param what string
---@param has_happened fun(): any
local function await(what, has_happened)
  assert(vim.wait(PATIENCE_MS, function() return has_happened() and true or false end, 5), what .. " never came")
end

---@return vim.lsp.Client
local function client()
  return vim.lsp.get_clients({ bufnr = 0, name = "polc" })[1]
end

---@return string
local function text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\n")
end

---@return lsp.CompletionItem[]
local function completion_items()
  local place = vim.lsp.util.make_position_params(0, client().offset_encoding)
  local buffer = vim.api.nvim_get_current_buf()
  return assert(client():request_sync("textDocument/completion", place, PATIENCE_MS, buffer)).result
end

---@type table<string, fun(...): any>
local actions = { text = text }

---@param name string
function actions.open(name)
  vim.cmd.edit(vim.fn.fnameescape(name))
  await("the server", client)
end

---@param lines string[]
---@param cursor [integer, integer] A line from 1, and a byte from 0.
function actions.type(lines, cursor)
  vim.api.nvim_buf_set_lines(0, 0, -1, true, lines)
  vim.api.nvim_win_set_cursor(0, cursor)
end

---@param line string
function actions.command(line)
  vim.cmd(line)
end

---@param name string
---@return { line: integer, marked: string?, code: string?, message: string }[]
function actions.diagnostics(name)
  vim.wait(10)
  local buffer = vim.fn.bufadd(name)
  ---@param it vim.Diagnostic
  local function described(it)
    -- One that is about an earlier text may lie outside this one, or within a character.
    local is_there, lines = pcall(vim.api.nvim_buf_get_text, buffer, it.lnum, it.col, it.end_lnum, it.end_col, {})
    local marked = is_there and lines[1] and vim.fn.strtrans(lines[1]) or nil
    return { line = it.lnum + 1, marked = marked, code = it.code, message = it.message }
  end
  return vim.tbl_map(described, vim.diagnostic.get(buffer))
end

---@return string
function actions.hover()
  vim.lsp.buf.hover()
  await("a floating window", function() return vim.api.nvim_list_wins()[2] end)
  local window = vim.api.nvim_list_wins()[2]
  local lines = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true)
  vim.api.nvim_win_close(window, true)
  return table.concat(lines, "\n")
end

---@return string[]
function actions.completions()
  return vim.tbl_map(function(item) return item.label end, completion_items())
end

---@param label string
function actions.complete(label)
  local item = vim.iter(completion_items()):find(function(item) return item.label == label end)
  vim.lsp.util.apply_text_edits({ item.textEdit }, vim.api.nvim_get_current_buf(), client().offset_encoding)
end

---@return { file: string, line: integer, rest: string }[]
function actions.definitions()
  local found
  vim.lsp.buf.definition({ on_list = function(list) found = list.items end })
  await("a definition", function() return found end)
  return vim.tbl_map(function(it) return { file = it.filename, line = it.lnum, rest = it.text:sub(it.col) } end, found)
end

function actions.format()
  vim.lsp.buf.format({ timeout_ms = PATIENCE_MS })
end

---@param chosen integer
---@return string[] titles Of all that were offered.
function actions.fix(chosen)
  local titles
  vim.ui.select = function(items, _, choose)
    titles = vim.tbl_map(function(item) return item.action.title end, items)
    choose(items[chosen], chosen)
  end
  vim.lsp.buf.code_action()
  await("a fix", function() return titles end)
  return titles
end

vim.cmd("filetype on | set noswapfile virtualedit=onemore")
for line in io.lines() do
  local call = vim.json.decode(line)
  io.stdout:write(vim.json.encode(actions[call[1]](unpack(call, 2)) or vim.NIL), "\n")
  io.stdout:flush()
end
