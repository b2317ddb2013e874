// Uses the app in Chromium: app.test.mjs SERVER ADDRESS CHROMIUM FOLDER. It leaves screenshots in FOLDER.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { McpUiResourceMetaSchema, McpUiToolMetaSchema, RESOURCE_MIME_TYPE } from "@modelcontextprotocol/ext-apps";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { site, until } from "../browser/rig.test.mjs";

const [program, address, executablePath, folder] = process.argv.slice(2);
const server = spawn(program, ["-http", address], { env: { ...process.env, GORACE: "halt_on_error=1" }, stdio: ["ignore", "ignore", "inherit"] });
process.on("exit", () => server.kill("SIGKILL"));
const { outputFiles: [host] } = await build({ entryPoints: [join(import.meta.dirname, "host.test.mjs")], bundle: true, write: false });
await until("the server listens", () => fetch(site).then((response) => response.text(), () => false));

const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
const page = await browser.newPage({ viewport: { width: 720, height: 480 } });
page.setDefaultTimeout(60_000);
page.on("pageerror", assert.ifError);
page.on("console", (message) => assert.doesNotMatch(message.text(), /Content Security Policy/));
const calls = [];
page.on("request", (request) => {
  const message = request.postDataJSON();
  if (message?.method === "tools/call") calls.push([message.params.name, message.params.arguments]);
});

// The host takes the place of the server's short answer to a GET, so the two have one origin.
await page.goto(site);
await page.setContent("<style>body { margin: 0 } iframe { display: block; width: 100%; border: 0 }</style>");
await page.addScriptTag({ content: host.text });
const app = page.frameLocator("iframe");
const showApp = (plan, options, html) => page.evaluate((given) => globalThis.showApp(given), { options, html, call: { name: "forecast_savings", arguments: plan } });

async function screenshot(name) {
  const [body, frame] = [app.locator("body"), page.locator("iframe")];
  await until("the frame has the app's height", async () => Math.ceil((await body.boundingBox()).height) === (await frame.boundingBox()).height);
  await frame.screenshot({ path: join(folder, `${name}.png`) });
}

for (const [version, options] of [["2025-11-25", {}], ["2026-07-28", { versionNegotiation: { mode: "auto" } }]]) {
  calls.length = 0;
  const plan = { title: "<img src=x onerror=alert(1)>", monthly: 100, rate: 12, years: 10 };
  const seen = await showApp(plan, options);
  assert.equal(seen.version, version);
  assert.deepEqual(seen.capabilities.extensions, { "io.modelcontextprotocol/ui": {} });
  assert.deepEqual(seen.tools.map((tool) => McpUiToolMetaSchema.parse(tool._meta.ui)), [{ visibility: ["app"] }, { resourceUri: seen.resource.uri }]);
  assert.equal(seen.resource.mimeType, RESOURCE_MIME_TYPE);
  assert.deepEqual(McpUiResourceMetaSchema.parse(seen.resource._meta.ui), { csp: {}, prefersBorder: true });

  await app.getByText("23,004").waitFor();
  assert.equal(await app.getByRole("heading").textContent(), plan.title);
  assert.equal(await app.locator("img").count(), 0);
  assert.equal(await app.getByRole("listitem").count(), 10);

  // A slider calls the server back, through the bridge.
  await app.getByLabel("Years").fill("30");
  await app.getByText("349,496").waitFor();
  assert.equal(await app.getByRole("listitem").count(), 30);
  assert.deepEqual(calls, [["forecast_savings", plan], ["adjust_forecast", { ...plan, years: 30 }]]);
  assert.deepEqual(await page.evaluate(() => globalThis.bridge.teardownResource({})), {});
}

const manual = await readFile(join(import.meta.dirname, "../../docs/apps.md"), "utf8");
await showApp({ title: "From the manual", monthly: 100, rate: 12, years: 1 }, {}, manual.match(/```html\n(.*?)```/s)[1]);
await app.getByText('"title":"From the manual"').waitFor();

await showApp({ monthly: 0 });
await app.getByRole("status").getByText("monthly").waitFor();

await showApp({ title: "A house by the sea", monthly: 400, rate: 5.5, years: 25 });
await app.getByText("after 25 years").waitFor();
await screenshot("app");
await page.setViewportSize({ width: 320, height: 720 });
await page.evaluate(() => globalThis.bridge.setHostContext({ theme: "dark" }));
await app.locator("html[style*=dark]").waitFor();
await screenshot("app-dark");
assert.equal(await app.locator("html").evaluate((root) => root.scrollWidth), 320);

await browser.close();
assert.equal(server.exitCode, null, "the server has exited by itself");
server.kill();
