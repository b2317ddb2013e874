// Usage: node quickstart.mjs CLIENT TRANSPORT TARGET [ARGUMENT...]
// Lists, calls, reads and gets with an official client, and prints what it saw as JSON.
const [which, over, target, ...args] = process.argv.slice(2);
const info = { name: "test", version: "1" };

async function v1() {
  const load = (name) => import(`@modelcontextprotocol/sdk/client/${name}.js`);
  const transport = await {
    stdio: async () => new (await load("stdio")).StdioClientTransport({ command: target, args }),
    http: async () => new (await load("streamableHttp")).StreamableHTTPClientTransport(new URL(target)),
    sse: async () => new (await load("sse")).SSEClientTransport(new URL(target)),
    websocket: async () => new (await load("websocket")).WebSocketClientTransport(new URL(target.replace("http", "ws"))),
  }[over]();
  const client = new (await load("index")).Client(info);
  return { client, transport, call: (params, options) => client.callTool(params, undefined, options) };
}

async function v2(options) {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const transport = over === "stdio" ? new StdioClientTransport({ command: target, args }) : new StreamableHTTPClientTransport(new URL(target));
  const client = new Client(info, options);
  return { client, transport, call: (params, options) => client.callTool(params, options) };
}

const { client, transport, call } = await {
  v1,
  v2: () => v2({}),
  "v2-stateless": () => v2({ versionNegotiation: { mode: { pin: "2026-07-28" } } }),
}[which]();
await client.connect(transport);

const read = async (uri) => (await client.readResource({ uri })).contents[0].text;
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const templates = (await client.listResourceTemplates()).resourceTemplates.map((template) => template.uriTemplate);
const prompts = (await client.listPrompts()).prompts.map((prompt) => prompt.name);
const summary = await call({ name: "summarize", arguments: { numbers: [1, 2, 4] } }, { onprogress() {} });
const empty = await call({ name: "summarize", arguments: { numbers: [] } });
const review = await client.getPrompt({ name: "reviewer", arguments: { file_name: "main.go" } });
console.log(JSON.stringify({
  Version: client.getNegotiatedProtocolVersion?.(), // v1 does not say
  Items: [...tools, ...templates, ...prompts],
  Summary: summary.structuredContent,
  EmptyIsError: empty.isError,
  Setting: JSON.parse(await read("config://db/host")),
  File: await read("file:///docs/a.txt"),
  MissingIsError: await read("file:///missing").then(() => false, (error) => /not found/i.test(error.message)),
  Review: review.messages.at(-1).content.text,
}));
await client.close();
