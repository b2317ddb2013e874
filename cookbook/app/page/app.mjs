// The page talks to its host in JSON-RPC, over postMessage. A larger app would use the
// class App of @modelcontextprotocol/ext-apps for that, and bundle it into the page.

/**
 * @typedef {{ title: string, monthly: number, rate: number, years: number }} Plan
 * @typedef {{ year: number, paidIn: number, interest: number }} Balance
 * @typedef {{ plan: Plan, balances: Balance[] }} Forecast
 * @typedef {{ isError?: boolean, content: { text?: string }[], structuredContent: Forecast }} ToolResult
 * @typedef {{ theme?: string, styles?: { variables?: Record<string, string> } }} HostContext
 */

/** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
const pending = new Map();
let lastID = 0;

/** @param {object} message */
const send = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

/** @type {(method: string, params: object) => Promise<any>} */
const request = (method, params) => new Promise((resolve, reject) => {
  lastID++;
  pending.set(lastID, { resolve, reject });
  send({ id: lastID, method, params });
});

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  switch (data.method) {
    case undefined:
      if (data.error) pending.get(data.id)?.reject(new Error(data.error.message));
      else pending.get(data.id)?.resolve(data.result);
      return pending.delete(data.id);
    case "ui/notifications/tool-result":
      return showFirst(data.params);
    case "ui/notifications/tool-cancelled":
      return fail("The forecast was cancelled.");
    case "ui/notifications/host-context-changed":
      return applyTheme(data.params);
    case "ping":
    case "ui/resource-teardown":
      return send({ id: data.id, result: {} });
    default:
      if ("id" in data) send({ id: data.id, error: { code: -32601, message: "method not found" } });
  }
});

/** @param {string} selector */
const $ = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [monthly, rate, years] = document.querySelectorAll("input");
const amount = new Intl.NumberFormat("en").format;
const shortAmount = new Intl.NumberFormat("en", { notation: "compact" }).format;

/**
 * Strings among the children become text nodes, so they are never read as HTML.
 * @type {(tag: string, properties: object, ...children: (Node | string)[]) => HTMLElement}
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {HostContext} context */
function applyTheme({ theme, styles } = {}) {
  const { style } = document.documentElement;
  if (theme) style.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) style.setProperty(name, value);
}

/** @param {string} text */
function fail(text) {
  Object.assign($("#status"), { textContent: text, className: "failed" });
}

/**
 * Returns the values of the grid lines: round numbers from zero to just past highest.
 * @param {number} highest
 */
function gridLines(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest / 5));
  const step = unit * ([1, 2, 5].find((factor) => highest <= 5 * factor * unit) ?? 10);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, i) => i * step);
}

/** @param {Forecast} forecast */
function draw({ plan, balances }) {
  const last = balances[balances.length - 1];
  $("h1").textContent = plan.title;
  $("#total").textContent = amount(last.paidIn + last.interest);
  $("#when").textContent = `after ${last.year} ${last.year === 1 ? "year" : "years"}`;
  $("#paid-in").textContent = amount(last.paidIn);
  $("#interest").textContent = amount(last.interest);

  const lines = gridLines(last.paidIn + last.interest);
  /** @param {number} value */
  const share = (value) => `${100 * value / lines[lines.length - 1]}%`;
  $("#grid").replaceChildren(...lines.map((value) =>
    element("div", { style: `bottom: ${share(value)}` }, element("span", {}, shortAmount(value)))));
  const labelEvery = balances.length > 12 ? 5 : 1;
  $("#bars").replaceChildren(...balances.map(({ year, paidIn, interest }) =>
    element("li", { title: `Year ${year}: ${amount(paidIn)} paid in, and ${amount(interest)} of interest` },
      element("div", { className: "interest", style: `height: ${share(interest)}` }),
      element("div", { className: "paid-in", style: `height: ${share(paidIn)}` }),
      element("span", {}, year % labelEvery === 0 ? String(year) : ""))));
}

/** @param {ToolResult} result */
function show(result) {
  if (result.isError) return fail(result.content[0]?.text ?? "The forecast failed.");
  Object.assign($("#status"), { textContent: "", className: "" });
  $("main").hidden = false;
  draw(result.structuredContent);
}

/**
 * Shows the result of the model's call, and sets the sliders to its plan.
 * @param {ToolResult} result
 */
function showFirst(result) {
  show(result);
  if (result.isError) return;
  const { plan } = result.structuredContent;
  monthly.max = String(Math.min(Math.max(1000, 4 * plan.monthly), 1_000_000));
  monthly.valueAsNumber = plan.monthly;
  rate.valueAsNumber = plan.rate;
  years.valueAsNumber = plan.years;
  labelSliders();
}

function labelSliders() {
  $("[for=monthly] + b").textContent = amount(monthly.valueAsNumber);
  $("[for=rate] + b").textContent = `${rate.value}%`;
  $("[for=years] + b").textContent = years.value;
}

let adjustments = 0;

async function adjust() {
  const turn = ++adjustments;
  const plan = { title: $("h1").textContent, monthly: monthly.valueAsNumber, rate: rate.valueAsNumber, years: years.valueAsNumber };
  const result = await request("tools/call", { name: "adjust_forecast", arguments: plan });
  if (turn === adjustments) show(result); // A slow answer must not replace a later one.
}

$("form").addEventListener("input", labelSliders);
$("form").addEventListener("change", () => adjust().catch((error) => fail(error.message)));

const { hostContext } = await request("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "savings-chart", version: "1.0.0" },
  appCapabilities: {},
});
applyTheme(hostContext);
send({ method: "ui/notifications/initialized", params: {} });
new ResizeObserver(() => {
  send({ method: "ui/notifications/size-changed", params: { height: Math.ceil(document.body.getBoundingClientRect().height) } });
}).observe(document.body);

export {};
