// A charger made of ocpp-rpc in strict mode, which holds every message against OCPP's schemas.
// Arguments: endpoint, identity, password. Each line in is [action, payload], to call; each line
// out is an outcome, or a call from the gateway.
const { RPCClient, createRPCError } = require("ocpp-rpc");
const readline = require("readline");

const [endpoint, identity, password] = process.argv.slice(2);
const say = (value) => console.log(JSON.stringify(value));
const client = new RPCClient({
  endpoint, identity, password, protocols: ["ocpp1.6"], strictMode: true, reconnect: false,
});

client.on("strictValidationFailure", ({ error }) => say({ invalid: error.message }));
client.on("badMessage", ({ error }) => say({ invalid: error.message }));
client.on("close", ({ code }) => say({ closed: code }));
client.handle("RemoteStartTransaction", ({ params }) => {
  say({ called: params });
  return { status: "Accepted" };
});
client.handle("ClearCache", () => ({ status: "Rejected" }));
client.handle("Reset", () => {
  throw createRPCError("NotSupported", "a car is charging");
});

async function main() {
  await client.connect();
  say({ protocol: client.protocol });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    await client.call(...JSON.parse(line)).then(say, (error) => say({ error: error.rpcErrorCode }));
  }
  await client.close();
}

main().catch((error) => say({ failed: error.message }));
