// The bench's controls. The kernel holds the state: each control sends a command and is redrawn.

const PIECE_BYTES = 2 << 20;
const DIFFERENCES = "differences";

function render({ model, el }) {
  const root = frame("bench", el);
  const send = (command, more) => model.send({ do: command, ...more });
  const [setupPart, resultPart, handed] = [h("div"), h("div"), h("div.copied")];
  let tab = DIFFERENCES;

  function field(name, value, placeholder, commit, title) {
    // JupyterLab swallows the press of Enter, and with it the field's own change event.
    const onblur = ({ target }) => {
      if (target.value === target.defaultValue) return;
      target.defaultValue = target.value; // no longer a draft
      commit(target.value);
    };
    const onkeyup = (event) => event.key === "Enter" && onblur(event);
    return h("input", { type: "text", "aria-label": name, value, placeholder, title, onblur, onkeyup });
  }

  async function upload(target, file) {
    const key = Date.now();
    for (let at = 0; at === 0 || at < file.size; at += PIECE_BYTES) {
      const piece = await file.slice(at, at + PIECE_BYTES).arrayBuffer();
      const last = at + PIECE_BYTES >= file.size;
      model.send({ do: "upload", target, key, name: file.name, last }, undefined, [piece]);
    }
  }

  function source(target, placeholder) {
    const path = field(`${target} path`, "", placeholder, (text) => text && send("open", { target, path: text }));
    path.classList.add("grow");
    const onchange = ({ target: { files } }) => files.length && upload(target, files[0]);
    const picker = h("input", { type: "file", "aria-label": `${target} upload`, onchange });
    return [path, h("label.button", {}, "Upload", picker)];
  }

  function clipRow(setup) {
    const [a, b] = setup.rows.find((row) => row.name === "language").cells.map((cell) => cell.runs);
    const languages = [["", "each side's own"], ["null", "detect"], ...setup.languages];
    return h(
      "div.row",
      {},
      h("b", {}, "Clip"),
      choice("clip", [["", setup.clip ?? "choose one…"], ...setup.clips], "", (name) => name && send("bundled", { name })),
      source("clip", "or a path, then Enter"),
      "language",
      choice("language", languages, a === b ? a : "", (text) => send("set", { sides: "AB", name: "language", text })),
    );
  }

  function sideCard(setup, side) {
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

  function control(row) {
    const value = (side, cell) => {
      if (!cell) return h("span");
      const commit = (text) => send("set", { sides: side, name: row.name, text });
      const [label, text] = [`${side} ${row.name}`, cell.asked ?? cell.runs];
      const unset = text === "null" && cell.asked == null;
      const input = cell.choices
        ? choice(label, cell.choices, text, commit)
        : field(label, unset ? "" : text, cell.runs, commit);
      const classes = [side, cell.inert && "inert", cell.lacking && "lacking"].filter(Boolean);
      return h(`div.value.${classes.join(".")}`, { title: cell.hint }, input, h("span.remark", {}, cell.remark));
    };
    const copy = (arrow, to) =>
      button(arrow, `Copy to ${to}`, () => send("copy", { to, name: row.name }), {
        "aria-label": `copy ${row.name} to ${to}`,
        disabled: !row.differs || !row.cells.every(Boolean),
      });
    return h(
      row.differs ? "div.control.different" : "div.control",
      {},
      h("code", { title: row.help }, row.name),
      value("A", row.cells[0]),
      h("span", {}, copy("←", "A"), " ", copy("→", "B")),
      value("B", row.cells[1]),
    );
  }

  /** The differences that can matter, and whatever has been set by hand. */
  const notable = (row) =>
    row.cells.some((cell) => cell?.asked != null) ||
    (row.differs && row.group !== "maths" && !row.cells.every((cell) => cell?.inert));

  function drawSetup() {
    const setup = model.get("setup");
    const rowsOf = (group) => setup.rows.filter((row) => (group === DIFFERENCES ? notable(row) : row.group === group));
    const tabs = [DIFFERENCES, ...new Set(setup.rows.map((row) => row.group))].map((group) => {
      const count = rowsOf(group).filter((row) => row.differs).length;
      const open = () => {
        tab = group;
        setupPart.querySelector(".controls").scrollTop = 0;
        drawSetup();
      };
      const more = { "aria-pressed": String(group === tab), "aria-label": `${group} settings` };
      return button(count ? `${group} (${count})` : group, count ? `${count} differ` : "", open, more);
    });
    const active = setupPart.contains(document.activeElement) ? document.activeElement : null;
    const scrolled = setupPart.querySelector(".controls")?.scrollTop ?? 0;
    const controls = h("div.controls", {}, rowsOf(tab).map(control));
    const draft = active?.type === "text" && active.value !== active.defaultValue ? active.value : null;
    if (draft != null) active.value = active.defaultValue; // or its removal would commit it
    fill(
      setupPart,
      clipRow(setup),
      h("div.setups", {}, sideCard(setup, "A"), sideCard(setup, "B")),
      h("div.row.tabs", {}, tabs),
      controls,
    );
    controls.scrollTop = scrolled;
    const again = active && [...setupPart.querySelectorAll("[aria-label]")].find((node) => node.ariaLabel === active.ariaLabel);
    again?.focus({ preventScroll: true });
    if (again && draft != null) again.value = draft;
  }

  async function copyText(text) {
    // Browsers give the clipboard only to localhost and https, so the text is shown as well.
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    const title = copied ? "Copied to the clipboard" : "The clipboard is closed to this page: copy from here";
    fill(handed, h("details", { open: !copied }, h("summary", {}, title), h("pre", {}, text)));
  }

  const subject = h("select", { "aria-label": "subject" });
  const file = h("input", { type: "text", "aria-label": "report file", value: "report.html", size: 12 });
  const [audio, redact] = ["audio", "redact"].map((name) => h("input", { type: "checkbox", "aria-label": name }));
  const wanted = () => ({ subject: subject.value, redact: redact.checked });
  const actions = {
    run: button("Run", "Run both sides", () => send("run")),
    explain: button("Explain", "Find the cause, and fixes", () => send("explain")),
    copy: button("Copy fix", "The best fix that Explain found", () => copyText(model.get("results").fix)),
    apply: button("Apply fix", "Put that fix into the failing side", () => send("apply")),
    report: button("Export report", "Write one HTML file", () =>
      send("export", { ...wanted(), path: file.value, audio: audio.checked }),
    ),
    summary: button("Copy summary", "Markdown, for a bug report", () => send("summary", wanted())),
  };
  const staleness = h("p.warning.stale");

  function drawActions() {
    const [results, { busy }] = [model.get("results"), model.get("status")];
    const idle = results.current != null && !busy;
    actions.explain.disabled = actions.report.disabled = actions.summary.disabled = !idle;
    actions.copy.disabled = actions.apply.disabled = !results.fix;
    staleness.hidden = !results.stale || busy;
    staleness.textContent = `What is shown below is run ${results.current + 1}, not the setup above.`;
  }

  function drawResults() {
    const { history, current, subjects, explanation, swapped } = model.get("results");
    const entry = (text, index) =>
      h(index === current ? "li.here" : "li", {}, h("a", { href: "#", onclick: (event) => (event.preventDefault(), send("back", { index })) }, text));
    const open = resultPart.querySelector("details.past")?.open ?? true;
    const list = h("ol.history", {}, history.map(entry));
    fill(subject, subjects.map((name) => h("option", {}, name)));
    subject.hidden = !subjects.length;
    fill(
      resultPart,
      history.length > 0 && h("details.past", { open }, h("summary", {}, "History: click a run to go back to it"), list),
      explanation &&
        h(
          "details.explanation",
          { open: true },
          h("summary", {}, swapped ? "Explanation (it calls the failing side A, which is B above)" : "Explanation"),
          rendered(explanation),
        ),
    );
    drawActions();
    list.scrollTop = list.scrollHeight * (current / history.length);
  }

  const { report, summary, ...working } = actions;
  const exporting = [
    subject,
    h("label", { title: "Put the recording into the report" }, audio, "audio"),
    h("label", { title: "Leave out audio, spectrogram, paths, text and token ids" }, redact, "redact"),
    file,
  ];
  root.append(
    setupPart,
    h("div.row", {}, Object.values(working), h("span.spacer"), exporting, report, summary),
    statusLine(model),
    handed,
    resultPart,
    staleness,
  );
  model.on("change:setup", drawSetup);
  model.on("change:results", drawResults);
  model.on("change:status", () => {
    drawActions();
    if (model.get("status").error) drawSetup(); // a refused value goes back to what it was
  });
  model.on("msg:custom", (message, buffers) => {
    if (message.is === "text") return copyText(message.text);
    URL.revokeObjectURL(handed.querySelector("a")?.href);
    const href = URL.createObjectURL(new Blob(buffers, { type: "text/html" }));
    fill(handed, h("a", { href, download: message.name }, `Download ${message.name}`));
  });
  drawSetup();
  drawResults();
}

export default { render };
