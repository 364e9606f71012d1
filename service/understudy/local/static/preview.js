import { Chart } from "./chart.js";
import { cards, element, eventLines, widget } from "./draw.js";

const GONE = "`understudy up` is not answering: it has been stopped or suspended.";
const byId = (id) => document.getElementById(id);
const chart = new Chart(byId("chart"));
// What a reload keeps. Not in the address, which would put a customer's id in the browser's history.
let choice = JSON.parse(sessionStorage.getItem("choice")) ?? { locale: "en" };
let run, drawn;
let requestIds = {};
let latestAsk = 0;

async function post(path, body = {}, milliseconds = 8000) {
  const options = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(milliseconds) };
  const response = await fetch(path, options).catch(() => {
    throw new Error(GONE);
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

function clearPage() {
  latestAsk += 1;
  drawn = undefined;
  for (const id of ["widgets", "events", "viewing"]) byId(id).replaceChildren();
}

function choose(change) {
  choice = { ...choice, ...change };
  sessionStorage.setItem("choice", JSON.stringify(choice));
  clearPage(); // One shopper's products must never stand under another's name.
  return showPage().catch(report);
}

async function openProduct(product_id, placement) {
  byId("search").value = "";
  byId("found").hidden = true;
  await post("view", { ...choice, product_id, request_id: requestIds[placement] }).catch(report);
  await choose({ product_id });
  scrollTo(0, 0);
}

async function showPage() {
  if (!run) return;
  const ask = ++latestAsk;
  const { widgets, viewed } = await post("page", choice);
  if (ask !== latestAsk) return;
  byId("problem").hidden = true;
  requestIds = Object.fromEntries(widgets.map((w) => [w.placement, w.request_id]));
  // Nothing is redrawn under the reader's hand, so that text can be selected.
  const events = byId("events");
  const inUse = events.matches(":hover") || (!getSelection().isCollapsed && events.contains(getSelection().anchorNode));
  if (!inUse || !drawn) events.replaceChildren(...widgets.map(eventLines));
  const content = JSON.stringify([viewed, widgets.map((w) => [w.title, w.source, w.fallback_reason, w.products, w.promoted])]);
  if (content === drawn) return;
  drawn = content;
  byId("viewing").textContent = choice.product_id ? `${viewed.name} (${viewed.id})` : "";
  const draw = (answer) => widget(answer, viewed, choice.locale, (id) => openProduct(id, answer.placement));
  byId("widgets").replaceChildren(...widgets.map(draw));
}

async function showFound() {
  const search = byId("search").value;
  const found = await post("search", { search });
  if (search !== byId("search").value) return;
  byId("found").hidden = !search.trim();
  byId("found").replaceChildren(found.length ? cards(found, openProduct) : element("p", "", "No product matches."));
}

async function enterShop(newRun) {
  const shoppers = await post("shoppers");
  if (choice.run !== newRun) {
    choice = { run: newRun, locale: choice.locale, user_id: shoppers[0] ?? "", visitor_id: crypto.randomUUID() };
  }
  const [guest, other] = [...byId("shopper").options].slice(-2);
  byId("shopper").replaceChildren(...shoppers.map((id) => new Option(id, id)), guest, other);
  byId("shopper").disabled = false; // Only now, or an early choice would be overwritten.
  const isListed = ["", ...shoppers].includes(choice.user_id);
  if (isListed) byId("shopper").value = choice.user_id;
  else other.selected = true;
  Object.assign(byId("user"), { hidden: isListed, value: isListed ? "" : choice.user_id });
  byId("locale").value = choice.locale;
  chart.clear();
  run = newRun;
  await choose({});
}

async function showState() {
  const state = await post("state", {}, 3000).catch(() => null);
  const model = state?.model ?? "gone";
  byId("model").textContent = model;
  byId("model").className = `badge ${model === "running" ? "model" : "failed"}`;
  byId("freeze").disabled = model !== "running";
  byId("kill").disabled = !state || model === "stopped";
  byId("restore").disabled = !state || model === "running";
  if (!state) {
    run = undefined;
    chart.clear();
    byId("found").hidden = true;
    report(new Error(GONE));
  } else if (state.run !== run) await enterShop(state.run);
  const rate = state && chart.add(state.time, state.counts);
  byId("rate").textContent = rate === null ? "no data" : `${Math.round(100 * rate)}%`;
  for (const kind of ["model", "healthy", "failed"]) {
    byId(`count-${kind}`).textContent = chart.totals()?.[kind].toLocaleString("en") ?? "no data";
  }
}

function report(error) {
  clearPage();
  Object.assign(byId("problem"), { textContent: error.message, hidden: false });
}

async function every(milliseconds, task) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (!document.hidden) await task().catch(report);
    await pause;
  }
}

for (const id of ["shopper", "user"]) {
  byId(id).addEventListener("input", () => {
    byId("user").hidden = !byId("other").selected;
    const user_id = byId(byId("other").selected ? "user" : "shopper").value;
    choose({ user_id, visitor_id: crypto.randomUUID() }); // Or one's views would pass to the next.
  });
}
byId("locale").addEventListener("input", () => choose({ locale: byId("locale").value }));
byId("search").addEventListener("input", () => showFound().catch(report));
byId("home").addEventListener("click", () => choose({ product_id: "", lists: false }));
byId("lists").addEventListener("click", () => choose({ product_id: "", lists: true }));
for (const command of ["freeze", "kill", "restore"]) {
  byId(command).addEventListener("click", () => post(command).then(showPage).catch(report));
}
every(1000, showState);
every(1000, showPage);
every(250, async () => run && byId("crowd").checked && post("crowd"));
