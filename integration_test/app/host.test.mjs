// A host in a web page, made of the official client and AppBridge. app.test.mjs bundles it.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AppBridge, getToolUiResourceUri, PostMessageTransport, RESOURCE_MIME_TYPE } from "@modelcontextprotocol/ext-apps/app-bridge";

// The extension's policy for an app that names no origins.
const policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; connect-src 'none'";
const info = { name: "test-host", version: "1" };

// Calls a tool and shows its app, or html in its place. It returns what the host has learnt from the server.
globalThis.showApp = async ({ options, call, html }) => {
  const client = new Client(info, { ...options, capabilities: { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } } } });
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", location.href)));
  const { tools } = await client.listTools();
  const { contents: [resource] } = await client.readResource({ uri: getToolUiResourceUri(tools.find(({ name }) => name === call.name)) });

  const frame = Object.assign(document.createElement("iframe"), { sandbox: "allow-scripts", csp: policy });
  document.body.replaceChildren(frame);
  const bridge = new AppBridge(client, info, { serverTools: {} }, { hostContext: { theme: "light" } });
  bridge.addEventListener("sizechange", ({ height }) => { frame.style.height = `${height}px`; });
  const initialized = new Promise((resolve) => bridge.addEventListener("initialized", resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html ?? resource.text;
  await initialized;
  await bridge.sendToolInput({ arguments: call.arguments });
  await bridge.sendToolResult(await client.callTool(call));
  globalThis.bridge = bridge;
  return { version: client.getNegotiatedProtocolVersion(), capabilities: client.getServerCapabilities(), tools, resource };
};
