// Connects with no token, follows the 401 through discovery, registration and the
// code flow, calls a tool, and steps up for one that needs another scope.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";

const url = new URL(process.argv[2]);
const kept = {};
const authProvider = {
  redirectUrl: "http://127.0.0.1/callback",
  clientMetadata: { client_name: "test", redirect_uris: ["http://127.0.0.1/callback"], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  // The issuer consents at once, so the browser's part is one request.
  async redirectToAuthorization(page) {
    const response = await fetch(page, { redirect: "manual" });
    kept.code = new URL(response.headers.get("location")).searchParams.get("code");
  },
};

let transport;
async function signingIn(attempt) {
  try {
    return await attempt();
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    await transport.finishAuth(kept.code);
    return attempt();
  }
}

const client = await signingIn(async () => {
  const client = new Client({ name: "test", version: "1" });
  transport = new StreamableHTTPClientTransport(url, { authProvider });
  await client.connect(transport);
  return client;
});
for (const name of ["look", "change"]) {
  const result = await signingIn(() => client.callTool({ name }));
  console.log(name, result.content[0].text);
}
await client.close();
