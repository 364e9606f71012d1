// Turns answers into elements. Strings become text nodes, so nothing from the shop is read as markup.

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

export function cards(products, open, promoted = []) {
  const label = (product) => product.unavailable || (promoted.includes(product.id) && "Promoted");
  return element("ul", "", ...products.map((product) => card(product, open, label(product))));
}

function card(product, open, label) {
  const initials = product.name.match(/(?<![\p{L}\p{N}'])\p{L}/gu) ?? [];
  const tile = element("span", "tile", element("b", "", initials.slice(0, 2).join("").toUpperCase()));
  const letters = [...(product.category || product.id)];
  tile.style.setProperty("--hue", letters.reduce((sum, c) => (sum * 177 + c.codePointAt(0)) % 360, 3));
  if (label) tile.append(element("span", "badge failed label", label));
  const facts = [product.category, product.id].filter(Boolean).join(" · ");
  const button = element("button", "card", tile, element("span", "name", product.name), element("small", "", facts));
  button.value = product.id;
  // The second click of a double click lands on whichever product the first one brought there.
  button.addEventListener("click", (click) => click.detail < 2 && open(product.id));
  return element("li", "", button);
}

export function widget(answer, locale, open) {
  const badge = (kind, name, value) => value && element("span", `badge ${kind}`, element("i", "", name), value);
  const title = element("h2", "", answer.title || "Nothing to show: a storefront hides this widget");
  title.lang = answer.title ? locale : "en";
  const heading = element(
    "div",
    "heading",
    element("div", "", element("small", "", answer.placement), title),
    badge(answer.kind, "source", answer.source),
    badge(answer.kind, "reason", answer.fallback_reason),
    badge("healthy", "stale", answer.stale && answer.list_as_of.slice(0, 10)),
  );
  const why = answer.why && element("p", "why", answer.why);
  const kind = answer.title ? "panel widget" : "panel widget empty";
  const section = element("section", kind, heading, why, cards(answer.products, open, answer.promoted));
  section.id = answer.placement;
  return section;
}

/** Replaces the widgets. Focus stays on its product, or else at its place in the widget. */
export function replaceWidgets(container, widgets) {
  const focused = document.activeElement;
  const section = container.contains(focused) && focused.closest("section");
  container.replaceChildren(...widgets);
  if (!section) return;
  const cardsOf = (parent) => [...(parent?.querySelectorAll(".card") ?? [])];
  const now = cardsOf(document.getElementById(section.id));
  const same = now.find((button) => button.value === focused.value);
  (same ?? now[cardsOf(section).indexOf(focused)] ?? now.at(-1))?.focus({ preventScroll: true });
}

export function eventLines(answer) {
  const lines = answer.events.map(({ event, reason, source, duration_ms }) => {
    const facts = reason ?? `${source}, ${duration_ms.toFixed(1)} ms`;
    return element("p", "", element("b", "", event), ` ${facts}`);
  });
  const id = element("code", "", answer.request_id);
  return element("li", answer.kind, element("small", "", `${answer.placement} `, id), ...lines);
}

export function findingLines({ problem, serving, next }) {
  const line = (name, text) => element("p", "", element("b", "", name), text);
  return element("li", "failed", problem, line("Serving: ", serving), line("Next: ", element("code", "", next)));
}

export function changeLines({ at, by, what }) {
  return element("li", "healthy", element("small", "", `${at} ${by}`), element("p", "", what));
}
