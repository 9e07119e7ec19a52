// Prints what complete-teltonika-parser makes of each line of hex: its records, or null.
const { ProtocolParser } = require("complete-teltonika-parser");

function records(hex) {
  try {
    return new ProtocolParser(hex).Content.AVL_Datas ?? null;
  } catch {
    return null;
  }
}

console.log(JSON.stringify(require("fs").readFileSync(0, "utf8").split("\n").map(records)));
