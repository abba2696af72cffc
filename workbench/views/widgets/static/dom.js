// What both widgets share. Text goes in as text nodes, so that it can never become markup.

const SVG_TAGS = new Set(["svg", "path", "rect"]);
const TYPING_MILLISECONDS = 900;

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

/** `fill`, after which the control that had the focus has it again, with what was being typed. */
function refill(node, ...children) {
  const active = node.contains(document.activeElement) ? document.activeElement : null;
  const draft = active?.type === "text" && active.value !== active.defaultValue ? active.value : null;
  if (draft != null) active.value = active.defaultValue; // or its removal would commit it
  fill(node, ...children);
  if (!active || active.isConnected) return;
  const again = [...node.querySelectorAll("[aria-label]:not(:disabled)")].find((each) => each.ariaLabel === active.ariaLabel);
  (again ?? node.closest(".wb.widget")).focus({ preventScroll: true });
  if (again && draft != null) again.value = draft;
}

/** Only for what the kernel's templates rendered, and so escaped. */
function rendered(html) {
  return Object.assign(h("div"), { innerHTML: html });
}

const button = (text, title, onclick, more = {}) => h("button", { title, onclick, ...more }, text);
const tag = (text, title) => h("span.tag", { title }, text);
const fixed = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));

/** A token as a candidate: its characters, and which part of one it writes. */
const tokenLabel = ({ text, part, tip }) => h("samp", { title: tip }, text, part && h("small", {}, part));

// Letters typed on a list. The browser's own search would choose at each of them, so that "ru"
// ran Romanian first, and would forget them when the list was redrawn.
const typed = { name: null, text: "", timer: null };

/** A drop-down list of values, or of [value, text] pairs. */
function choice(name, options, chosen, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const commit = (value) => {
    clearTimeout(typed.timer);
    typed.name = null;
    if (value !== String(chosen)) onchange((chosen = value));
  };
  const onkeydown = (event) => {
    const list = event.target;
    if (typed.name === name && ["Enter", "Tab"].includes(event.key)) {
      if (event.key === "Enter") event.preventDefault();
      return commit(list.value);
    }
    const letter = event.key.length === 1 && (event.key !== " " || typed.name === name);
    if (!letter || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const text = (typed.name === name ? typed.text : "") + event.key.toLowerCase();
    const wordsOf = (option) => option.text.toLowerCase().split(/:? /);
    const found =
      [...list.options].find((option) => wordsOf(option)[0] === text) ??
      [...list.options].find((option) => option.text.toLowerCase().startsWith(text)) ??
      [...list.options].find((option) => wordsOf(option).some((word) => word.startsWith(text)));
    list.value = found ? found.value : chosen;
    clearTimeout(typed.timer);
    Object.assign(typed, { name, text, timer: setTimeout(() => commit(list.value), TYPING_MILLISECONDS) });
  };
  return h(
    "select",
    { "aria-label": name, onkeydown, onchange: (event) => commit(event.target.value) },
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** The root of a widget. JupyterLab is told to leave its keys and its dollar signs alone. */
function frame(kind, el) {
  const root = h(`div.wb.widget.${kind}.tex2jax_ignore.mathjax_ignore`, { tabindex: 0 });
  // Its shortcuts match whatever has the focus, so the mark must be on that very element.
  root.addEventListener("focusin", ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true"));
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
      status.found && h("p.faint.found", {}, status.found),
    );
  };
  model.on("change:status", draw);
  draw();
  return h("div.status", {}, busy, news);
}
