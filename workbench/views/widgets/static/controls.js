// The bench's controls. The kernel holds the state: each control sends a command and is redrawn.

const PIECE_BYTES = 2 << 20;

function field(name, value, placeholder, commit, title) {
  const onchange = ({ target }) => {
    if (target.value === target.defaultValue) return;
    target.defaultValue = target.value; // no longer a draft
    commit(target.value);
  };
  const onkeydown = (event) => event.key === "Enter" && !event.isComposing && onchange(event);
  return h("input", { type: "text", "aria-label": name, value, placeholder, title, onblur: onchange, onkeydown });
}

/** The clip, and what each side runs. `paths` holds what was typed, until it has been opened. */
function setupPane(model, setup, paths) {
  const send = (command, more) => model.send({ do: command, ...more });

  async function upload(target, file) {
    const key = Date.now();
    for (let at = 0; at === 0 || at < file.size; at += PIECE_BYTES) {
      const piece = await file.slice(at, at + PIECE_BYTES).arrayBuffer();
      const last = at + PIECE_BYTES >= file.size;
      model.send({ do: "upload", target, key, name: file.name, last }, undefined, [piece]);
    }
  }

  function source(target, placeholder) {
    const open = (text) => (paths[target] = text) && send("open", { target, path: text });
    const path = field(`${target} path`, paths[target] ?? "", placeholder, open);
    // The same path is tried again on Enter: the file may be there by now.
    path.addEventListener("keydown", (event) => event.key === "Enter" && (path.defaultValue = ""), { capture: true });
    path.classList.add("grow");
    const onchange = ({ target: { files } }) => files.length && upload(target, files[0]);
    const picker = h("input", { type: "file", "aria-label": `${target} upload`, onchange });
    return [path, h("label.button", {}, "Upload", picker)];
  }

  function clipRow() {
    const [a, b] = setup.rows.find((row) => row.name === "language").cells.map((cell) => cell.runs);
    const languages = [["", "each side's own"], ["null", "detect"], ...setup.languages];
    return h(
      "div.row",
      {},
      h("b", {}, "Clip"),
      choice("clip", [["", setup.clip ?? "choose one…"], ...setup.clips], "", (name) => name && send("bundled", { name })),
      source("clip", "or a path, then Enter"),
      h("label", {}, "language", choice("language", languages, a === b ? a : "", (text) => send("set", { sides: "AB", name: "language", text }))),
      button("Run", "Run both sides", () => send("run")),
    );
  }

  function sideCard(side) {
    const own = setup.sides[side];
    const set = (part) => (value) => send("part", { side, part, value });
    const emulate = h("input", {
      type: "checkbox",
      "aria-label": `${side} emulate`,
      checked: own.emulate || !own.real,
      disabled: !own.real,
      onchange: (event) => set("emulate")(event.target.checked),
    });
    const modelField = field(`${side} model`, own.model, "", set("model"), "A name, a hub repository or a folder");
    modelField.size = 7;
    const why = own.real ? "Run the reference under this backend's rules" : "Name an engine under “engine” to run it for real";
    return h(
      `div.run.${side}`,
      {},
      h(
        "div.row",
        {},
        h("b.side", {}, side),
        choice(`${side} backend`, setup.backends, own.backend, set("backend")),
        h("span", { title: own.summary }, choice(`${side} profile`, own.profiles, own.profile, set("profile"))),
        modelField,
        h("label", { title: why }, emulate, "emulate"),
      ),
      h(
        "div.row",
        {},
        own.saved
          ? [`Showing the saved ${own.saved}`, button("Run live", "Run this side on the clip", () => set("emulate")(own.emulate))]
          : source(side, "or a saved trace or transcript"),
      ),
    );
  }

  return [clipRow(), h("div.setups", {}, sideCard("A"), sideCard("B"))];
}

/** One setting: each side's value, and the arrows that copy it across. */
function settingRow(row, send) {
  const value = (side, cell) => {
    if (!cell) return h("span");
    const commit = (text) => send("set", { sides: side, name: row.name, text });
    const [label, text] = [`${side} ${row.name}`, cell.asked ?? cell.runs];
    const unset = text === "null" && cell.asked == null;
    const input = cell.choices
      ? choice(label, cell.choices, text, commit)
      : field(label, unset ? "" : text, cell.runs, commit);
    input.disabled = Boolean(cell.fixed);
    const classes = [side, cell.unavailable && "unavailable", cell.inert && "inert", cell.lacking && "lacking"].filter(Boolean);
    return h(`div.value.${classes.join(".")}`, { title: cell.hint }, input, h("span.remark", {}, cell.remark));
  };
  const copy = (arrow, to) =>
    button(arrow, `Copy to ${to}`, () => send("copy", { to, name: row.name }), {
      "aria-label": `copy ${row.name} to ${to}`,
      disabled: !row.differs || !row.cells.every(Boolean) || row.cells["AB".indexOf(to)].fixed,
    });
  return h(
    row.differs ? "div.control.different" : "div.control",
    {},
    h("div.name", {}, h("code", {}, row.name), " ", h("span.faint", { title: row.help }, row.help)),
    value("A", row.cells[0]),
    h("span.arrows", {}, copy("←", "A"), " ", copy("→", "B")),
    value("B", row.cells[1]),
  );
}
