-- Errors and coroutines, both of which Lua implements with longjmp.
local function dig(depth)
  if depth == 0 then error({code = 7}) end
  return 1 + dig(depth - 1)
end
print(select(2, pcall(dig, 5)).code)
print(pcall(string.gsub, "abc", "%w", function(letter) error(letter, 0) end))
print(pcall(table.sort, {3, 1, 2}, function() error("in sort", 0) end))
print(load("return 1 +", "=text"))

local squares = coroutine.wrap(function()
  for n = 1, 4 do pcall(coroutine.yield, n * n) end
end)
print(squares(), squares(), squares())
print(coroutine.resume(coroutine.create(function() error("in coroutine", 0) end)))
