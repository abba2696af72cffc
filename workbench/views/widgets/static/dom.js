// What both widgets share. Text goes in as text nodes, so that it can never become markup.

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/** An element: h("button.primary", {onclick}, "Run"). Absent children are left out. */
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

/** Only for what the kernel's templates rendered, and so escaped. */
function rendered(html) {
  return Object.assign(h("div"), { innerHTML: html });
}

const button = (text, title, onclick, more = {}) => h("button", { title, onclick, ...more }, text);
const tag = (text, title) => h("span.tag", { title }, text);
const fixed = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));

/** A drop-down list of values, or of [value, text] pairs. */
function choice(name, options, chosen, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    { "aria-label": name, onchange: (event) => onchange(event.target.value) },
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** The root of a widget. JupyterLab is told to leave its keys and its dollar signs alone. */
function frame(kind, el) {
  const root = h(`div.wb.widget.${kind}.tex2jax_ignore.mathjax_ignore`, {
    "data-lm-suppress-shortcuts": "true",
  });
  el.append(root);
  return root;
}

/** Progress with its Cancel button, and errors. Its parts persist, so that a click is not lost. */
function statusLine(model) {
  const [meter, doing, news] = [h("progress"), h("span.faint"), h("div")];
  const cancel = button("Cancel", "Stop this work", () => model.send({ do: "cancel" }));
  const busy = h("div.row.busy", {}, cancel, meter, doing);
  const draw = () => {
    const status = model.get("status");
    busy.hidden = !status.busy;
    doing.textContent = status.busy ?? "";
    if (status.fraction) meter.value = status.fraction;
    else meter.removeAttribute("value");
    fill(
      news,
      status.error && h("p.warning.error", { role: "alert" }, status.error),
      status.note && h("p.faint.note", {}, status.note),
    );
  };
  model.on("change:status", draw);
  draw();
  return h("div.status", {}, busy, news);
}
