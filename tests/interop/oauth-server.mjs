// An MCP server behind OAuth, with its authorisation server. The official SDK checks registration,
// client secrets, redirect addresses and PKCE; this file only keeps the grants and says yes.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";

const app = express();
const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
const { port } = listener.address();
const resource = new URL(`http://127.0.0.1:${port}/mcp`);

const [clients, codes, accessTokens, refreshTokens] = [new Map(), new Map(), new Map(), new Map()];
let refreshes = 0;

function issue(clientId) {
  const [access_token, refresh_token] = [`access-${randomUUID()}`, `refresh-${randomUUID()}`];
  accessTokens.set(access_token, clientId);
  refreshTokens.set(refresh_token, clientId);
  return { access_token, refresh_token, token_type: "bearer", expires_in: 3600 };
}

const provider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    // Always a secret, so that a client which forgets it cannot refresh.
    registerClient(asked) {
      const client = { ...asked, client_secret: randomUUID(), token_endpoint_auth_method: "client_secret_post" };
      clients.set(client.client_id, client);
      return client;
    },
  },
  async authorize(_client, params, response) {
    const back = new URL(params.redirectUri);
    back.searchParams.set("state", params.state);
    if (params.scopes?.includes("forbidden") || params.resource?.href !== resource.href) {
      back.searchParams.set("error", "access_denied");
    } else {
      const code = randomUUID();
      codes.set(code, params.codeChallenge);
      back.searchParams.set("code", code);
    }
    response.redirect(back.href);
  },
  challengeForAuthorizationCode: async (_client, code) => codes.get(code),
  async exchangeAuthorizationCode(client, code) {
    if (!codes.delete(code)) throw new InvalidGrantError("unknown code");
    return issue(client.client_id);
  },
  async exchangeRefreshToken(client, token) {
    if (!refreshTokens.delete(token)) throw new InvalidGrantError("unknown refresh token");
    refreshes += 1;
    return issue(client.client_id);
  },
  async verifyAccessToken(token) {
    if (!accessTokens.has(token)) throw new InvalidTokenError("unknown token");
    return { token, clientId: accessTokens.get(token), scopes: [], expiresAt: Date.now() / 1000 + 3600 };
  },
};

app.use(mcpAuthRouter({ provider, issuerUrl: new URL(resource.origin), resourceServerUrl: resource }));
const guard = requireBearerAuth({
  verifier: provider,
  resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(resource),
});
app.all("/mcp", guard, express.json(), async (request, response) => {
  if (request.method !== "POST") return response.sendStatus(405);
  const server = new McpServer({ name: "guarded", version: "1" });
  const tool = (name, run) => server.registerTool(name, {}, () => ({ content: [{ type: "text", text: run() }] }));
  tool("refreshes", () => `${refreshes} refreshes`);
  tool("expire", () => {
    accessTokens.clear();
    return "expired";
  });
  tool("revoke", () => {
    accessTokens.clear();
    refreshTokens.clear();
    return "revoked";
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
});
console.log(`port ${port}`);
