local environment_file = require "moongate.runtime.environment_file"

describe("the file of variables", function()
  for text, expected in pairs {
    ["A=1\nB=2"] = { A = "1", B = "2" },
    ["\xef\xbb\xbfA=1\r\nB='2'\r\n"] = { A = "1", B = "2" },
    ["# A=1\n; B=2\n\nno value\nC=\n"] = { C = "" },
    ["  export A = a b \t\nexport=1\nA2=1\nA2=2"] = { A = "a b", export = "1", A2 = "2" },
    [ [[A=p#$x="y"']] ] = { A = [[p#$x="y"']] },
    [ [[A=a\\b\c\ ]] ] = { A = [[a\bc ]] },
    ["A=one\\\ntwo"] = { A = "onetwo" },
    [ [[A=" \"\\\$\n " ]] ] = { A = [[ "\$\n ]] },
    ["A='\\\nB=1'\nC=\"x\" 'y'z"] = { A = "\\\nB=1", C = "xyz" },
    ["A='open"] = { A = "open\n" },
  } do
    it(("reads %q"):format(text), function()
      assert.same(expected, environment_file.parse(text))
    end)
  end
end)
