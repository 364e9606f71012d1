// The page of `understudy up` (the demo) and of `understudy console`.

import { Chart } from "./chart.js";
import { cards, changeLines, element, eventLines, findingLines, replaceWidgets, widget } from "./draw.js";

const GONE = "The `understudy` command that serves this page has been stopped or suspended.";
const HOME = { product_id: "", lists: false };
const byId = (id) => document.getElementById(id);
const chart = new Chart(byId("chart"));
// What a reload keeps. Not in the address, which would put a customer's id in the browser's history.
let choice = JSON.parse(sessionStorage.getItem("choice")) ?? { locale: "en" };
let run, isDemo, drawn, drawnHealth;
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

/** Opens the home page, the lists or a product's page, as a step that Back undoes. */
function go(place) {
  history.pushState({ run, place }, "");
  return showPlace(place);
}

async function showPlace(place) {
  byId("search").value = "";
  byId("found").hidden = true;
  await choose({ ...HOME, ...place });
  scrollTo(0, 0);
}

async function openProduct(product_id, placement) {
  if (isDemo) await post("view", { ...choice, product_id, request_id: requestIds[placement] }).catch(report);
  await go({ product_id });
  if (document.activeElement === document.body) byId("viewing").focus();
}

async function showPage() {
  if (!run) return;
  const ask = ++latestAsk;
  const { widgets, viewed } = await post("page", choice);
  if (ask !== latestAsk) return;
  byId("problem").hidden = true;
  requestIds = Object.fromEntries(widgets.map((w) => [w.placement, w.request_id]));
  // The events are not redrawn under the pointer or a selection, so that an id can be copied.
  const events = byId("events");
  const inUse = events.matches(":hover") || (!getSelection().isCollapsed && events.contains(getSelection().anchorNode));
  if (!inUse || !drawn) events.replaceChildren(...widgets.map(eventLines));
  const content = JSON.stringify([viewed, widgets.map((w) => [w.title, w.source, w.fallback_reason, w.products, w.promoted])]);
  if (content === drawn) return;
  drawn = content;
  byId("viewing").textContent = viewed ? `${viewed.name} (${viewed.id}) ${viewed.unavailable}`.trim() : "";
  const draw = (answer) => widget(answer, choice.locale, (id) => openProduct(id, answer.placement));
  replaceWidgets(byId("widgets"), widgets.map(draw));
}

async function showFound() {
  const search = byId("search").value;
  const found = await post("search", { search });
  if (search !== byId("search").value) return [];
  byId("found").hidden = !search.trim();
  byId("found").replaceChildren(found.length ? cards(found, openProduct) : element("p", "", "No product matches."));
  return found;
}

async function openFirstFound() {
  const [first] = await showFound();
  if (first) await openProduct(first.id);
}

async function enterShop(state) {
  isDemo = "model" in state;
  for (const part of document.querySelectorAll(".demo, .console")) part.hidden = part.matches(".demo") !== isDemo;
  const shoppers = isDemo ? await post("shoppers") : [];
  if (choice.run !== state.run) {
    choice = { run: state.run, locale: choice.locale, user_id: shoppers[0] ?? "", visitor_id: crypto.randomUUID() };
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
  run = state.run;
  await Promise.all([choose({}), showHealth()]);
}

async function showState() {
  const state = await post("state", {}, 4000).catch(() => null);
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
    showVerdict("unknown", "failed");
    report(new Error(GONE));
  } else if (state.run !== run) await enterShop(state);
  const rate = state && chart.add(state.time, state.counts);
  byId("rate").textContent = rate === null ? "no data" : `${Math.round(100 * rate)}%`;
  for (const kind of ["model", "healthy", "failed"]) {
    byId(`count-${kind}`).textContent = chart.totals()?.[kind].toLocaleString("en") ?? "no data";
  }
}

async function showHealth() {
  if (!run || isDemo) return;
  const health = await post("health", {}, 60000);
  showVerdict(health.verdict, health.findings.length ? "failed" : "model");
  if (JSON.stringify(health) === drawnHealth) return;
  drawnHealth = JSON.stringify(health);
  byId("findings").replaceChildren(...health.findings.map(findingLines));
  byId("history").replaceChildren(...health.history.map(changeLines));
}

function showVerdict(textContent, kind) {
  Object.assign(byId("verdict"), { textContent, className: `badge ${kind}` });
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
    choose({ user_id, visitor_id: crypto.randomUUID() }); // Or one shopper's views would pass to the next.
  });
}
byId("locale").addEventListener("input", () => choose({ locale: byId("locale").value }));
byId("search").addEventListener("input", () => showFound().catch(report));
byId("search").addEventListener("keydown", (key) => {
  if (key.key === "Enter" && !key.isComposing) openFirstFound().catch(report);
});
byId("home").addEventListener("click", () => go(HOME));
byId("lists").addEventListener("click", () => go({ lists: true }));
addEventListener("popstate", ({ state }) => showPlace(state && state.run === run ? state.place : HOME));
for (const command of ["freeze", "kill", "restore"]) {
  byId(command).addEventListener("click", () => post(command).then(showPage).catch(report));
}
every(1000, showState);
every(1000, showPage);
every(15000, showHealth);
every(250, async () => run && isDemo && byId("crowd").checked && post("crowd"));
