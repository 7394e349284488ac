-- Tables, strings, closures and garbage, for as many rounds as the argument says.
-- It raises no error, because tracers that replace return addresses do not survive longjmp.
local total = 0
for round = 1, tonumber((...)) do
  local words = {}
  for n = 1, 200 do words[n] = string.format("%d:%x", (n * 7919 + round) % 1000, n) end
  table.sort(words, function(a, b) return a < b end)
  for digits in table.concat(words, " "):gmatch("(%d+):") do total = total + tonumber(digits) end
end
print(total)
