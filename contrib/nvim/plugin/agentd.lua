-- Defines :Agentd. The rest is loaded on its first use.

vim.api.nvim_create_user_command("Agentd", function(command)
  require("agentd").run(command)
end, {
  desc = "Work with the agentd coding daemon",
  bang = true,
  nargs = "*",
  range = true,
  complete = function(lead, line)
    return require("agentd").complete(lead, line)
  end,
})
