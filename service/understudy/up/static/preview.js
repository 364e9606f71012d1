import { Chart } from "./chart.js";

const byId = (id) => document.getElementById(id);
const chart = new Chart(byId("chart"));
let latestAsk = 0;
let drawn = "";

async function post(path, body = {}) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("No answer: is `understudy up` still running?");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

// Strings become text nodes, so that nothing from the shop is ever read as markup.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

function card(product) {
  const initials = product.name.match(/(?<![\p{L}\p{N}'])\p{L}/gu) ?? [];
  const tile = element("div", "tile", element("b", "", initials.slice(0, 2).join("").toUpperCase()));
  const letters = [...(product.category || product.id)];
  tile.style.setProperty("--hue", letters.reduce((sum, c) => (sum * 177 + c.codePointAt(0)) % 360, 3));
  const facts = [product.category, product.id].filter(Boolean).join(" · ");
  return element("li", "", tile, element("p", "name", product.name), element("small", "", facts));
}

function widget(answer, viewed) {
  const badge = (kind, name, value) => value && element("span", `badge ${kind}`, element("i", "", name), value);
  const context = answer.placement === "related" ? ` · viewing ${viewed.name}` : "";
  const title = element("h2", "", answer.title || "Nothing to show: a storefront hides this widget");
  title.lang = answer.title ? byId("locale").value : "en";
  const heading = element(
    "div",
    "heading",
    element("div", "", element("small", "", answer.placement + context), title),
    badge(answer.kind, "source", answer.source),
    badge(answer.kind, "reason", answer.fallback_reason),
    badge("healthy", "stale", answer.stale && answer.list_as_of.slice(0, 10)),
  );
  const section = element("section", "panel widget", heading, element("ul", "", ...answer.products.map(card)));
  section.id = answer.placement;
  return section;
}

function eventLines(answer) {
  const lines = answer.events.map(({ event, reason, source, duration_ms }) => {
    const facts = reason ?? `${source}, ${duration_ms.toFixed(1)} ms`;
    return element("p", "", element("b", "", event), ` ${facts}`);
  });
  return element("li", answer.kind, element("small", "", `${answer.placement} ${answer.request_id}`), ...lines);
}

async function showPage() {
  const ask = ++latestAsk;
  const user_id = byId("other").selected ? byId("user").value.trim() : byId("shopper").value;
  const { widgets, viewed } = await post("page", { user_id, locale: byId("locale").value });
  if (ask !== latestAsk) return;
  byId("problem").hidden = true;
  byId("events").replaceChildren(...widgets.map(eventLines));
  // Redrawn only on a change, so that text can be selected.
  const content = JSON.stringify([viewed, widgets.map((w) => [w.title, w.source, w.fallback_reason, w.products])]);
  if (content !== drawn) byId("widgets").replaceChildren(...widgets.map((w) => widget(w, viewed)));
  drawn = content;
}

async function showState() {
  const { model, counts, time } = await post("state");
  byId("model").textContent = model;
  byId("model").className = `badge ${model === "running" ? "model" : "failed"}`;
  byId("freeze").disabled = model !== "running";
  byId("kill").disabled = model === "stopped";
  byId("restore").disabled = model === "running";
  const rate = chart.add(time, counts);
  byId("rate").textContent = rate === null ? "no data" : `${Math.round(100 * rate)}%`;
  for (const kind of ["model", "healthy", "failed"]) {
    byId(`count-${kind}`).textContent = counts ? counts[kind].toLocaleString("en") : "no data";
  }
}

function report(error) {
  Object.assign(byId("problem"), { textContent: error.message, hidden: false });
}

async function every(milliseconds, task) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (!document.hidden) await task().catch(report);
    await pause;
  }
}

for (const id of ["shopper", "user", "locale"]) {
  byId(id).addEventListener("input", () => {
    byId("user").hidden = !byId("other").selected;
    showPage().catch(report);
  });
}
for (const command of ["freeze", "kill", "restore"]) {
  byId(command).addEventListener("click", () => post(command).then(showPage).catch(report));
}
byId("shopper").prepend(...(await post("shoppers")).map((id) => new Option(id, id)));
byId("shopper").selectedIndex = 0;
every(1000, showPage);
every(1000, showState);
every(250, async () => byId("crowd").checked && post("crowd"));
