// Answers as elements. Strings become text nodes, so that nothing from the shop is read as markup.

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

export function cards(products, open, promoted = []) {
  return element("ul", "", ...products.map((product) => card(product, open, promoted.includes(product.id))));
}

function card(product, open, isPromoted) {
  const initials = product.name.match(/(?<![\p{L}\p{N}'])\p{L}/gu) ?? [];
  const tile = element("span", "tile", element("b", "", initials.slice(0, 2).join("").toUpperCase()));
  const letters = [...(product.category || product.id)];
  tile.style.setProperty("--hue", letters.reduce((sum, c) => (sum * 177 + c.codePointAt(0)) % 360, 3));
  if (isPromoted) tile.append(element("span", "badge failed promoted", "Promoted"));
  const facts = [product.category, product.id].filter(Boolean).join(" · ");
  const button = element("button", "card", tile, element("span", "name", product.name), element("small", "", facts));
  button.addEventListener("click", () => open(product.id));
  return element("li", "", button);
}

export function widget(answer, viewed, locale, open) {
  const badge = (kind, name, value) => value && element("span", `badge ${kind}`, element("i", "", name), value);
  const context = ["related", "similar"].includes(answer.placement) ? ` · viewing ${viewed.name}` : "";
  const title = element("h2", "", answer.title || "Nothing to show: a storefront hides this widget");
  title.lang = answer.title ? locale : "en";
  const heading = element(
    "div",
    "heading",
    element("div", "", element("small", "", answer.placement + context), title),
    badge(answer.kind, "source", answer.source),
    badge(answer.kind, "reason", answer.fallback_reason),
    badge("healthy", "stale", answer.stale && answer.list_as_of.slice(0, 10)),
  );
  const kind = answer.title ? "panel widget" : "panel widget empty";
  const section = element("section", kind, heading, cards(answer.products, open, answer.promoted));
  section.id = answer.placement;
  return section;
}

export function eventLines(answer) {
  const lines = answer.events.map(({ event, reason, source, duration_ms }) => {
    const facts = reason ?? `${source}, ${duration_ms.toFixed(1)} ms`;
    return element("p", "", element("b", "", event), ` ${facts}`);
  });
  const id = element("code", "", answer.request_id);
  return element("li", answer.kind, element("small", "", `${answer.placement} `, id), ...lines);
}
