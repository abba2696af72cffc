// The bench: what is wrong, why, and the fix, with the settings that matter beside them.

const [MATTERS, DIFFERENCES] = ["that matter", "differences"];

const isSet = (row) => row.cells.some((cell) => cell?.asked != null);
const canMatter = (row) => row.differs && row.group !== "maths" && !row.cells.every((cell) => cell?.inert);

function render({ model, el }) {
  const root = frame("bench", el);
  const send = (command, more) => model.send({ do: command, ...more });
  const [setupPart, account, settings, past] = ["div", "div.account", "div.settings", "div"].map((name) => h(name));
  const [staleness, handed] = [h("p.warning.stale"), h("div.copied")];
  const explain = button("Explain", "Find the cause, and fixes", () => send("explain"));
  const listen = button("Listen to all of it", "Have the model hear the whole recording again. It takes about as long as a run", () => send("listen"));
  let [tab, paths] = [MATTERS, {}];
  playOnClick(root, model);
  root.addEventListener("keydown", (event) => event.key === "Escape" && ear.stop());

  function drawSettings() {
    const [{ rows }, { matters = [], explained }] = [model.get("setup"), model.get("results")];
    const rowsOf = (group) => {
      if (group === DIFFERENCES) return rows.filter((row) => isSet(row) || canMatter(row));
      if (group !== MATTERS) return rows.filter((row) => row.group === group);
      const names = new Set([...matters, ...rows.filter(isSet).map((row) => row.name)]);
      return [...names].flatMap((name) => rows.filter((row) => row.name === name));
    };
    const open = (group) => () => {
      tab = group;
      settings.querySelector(".controls").scrollTop = 0;
      drawSettings();
    };
    const tabButton = (group) => {
      const count = rowsOf(group).filter((row) => row.differs).length;
      const more = { "aria-pressed": String(group === tab), "aria-label": `${group} settings` };
      return button(count ? `${group} (${count})` : group, count ? `${count} differ` : "", open(group), more);
    };
    const all = tab !== MATTERS;
    const toggle = button(
      all ? "Only those that matter" : `All settings (${rows.filter(canMatter).length} differ)`,
      "",
      open(all ? MATTERS : DIFFERENCES),
      { "aria-label": "all settings", "aria-expanded": String(all) },
    );
    const scrolled = settings.querySelector(".controls")?.scrollTop ?? 0;
    const controls = h("div.controls", {}, rowsOf(tab).map((row) => settingRow(row, send)));
    refill(
      settings,
      h("div.row", {}, h("b", {}, all ? "Settings" : "Settings that matter"), h("span.spacer"), toggle),
      all && h("div.row.tabs", {}, [DIFFERENCES, ...new Set(rows.map((row) => row.group))].map(tabButton)),
      rowsOf(tab).length > 0 && h("div.control.heads", {}, h("b.side.A", {}, "A"), h("span"), h("b.side.B", {}, "B")),
      controls,
      !all && !explained && h("p.faint", {}, "Those that you set are listed here, with the cause once it is found."),
    );
    controls.scrollTop = scrolled;
  }

  function drawSetup() {
    refill(setupPart, setupPane(model, model.get("setup"), paths));
    drawSettings();
  }

  /** The kernel's account, with buttons on each fix. */
  function told({ account: html, fixes }) {
    const node = rendered(html);
    for (const place of node.querySelectorAll("[data-fix]")) {
      const index = +place.dataset.fix;
      const { code, obstacle } = fixes[index];
      place.append(
        button("Copy fix", "Copy its code", () => (place.after(handed), handOver(handed, code, "the fix"))),
        obstacle ? h("span.faint", {}, obstacle) : button("Apply fix", "Put it into the failing side", () => send("apply", { index })),
      );
      const usable = fixes.findIndex((fix) => !fix.obstacle);
      if (index === 0 && usable > 0) {
        place.append(button(`Apply fix ${usable + 1}: ${fixes[usable].name}`, "The first that the bench can apply", () => send("apply", { index: usable })));
      }
    }
    return node;
  }

  function drawState() {
    const [results, { busy }] = [model.get("results"), model.get("status")];
    explain.hidden = Boolean(busy || results.explained || results.stale);
    listen.hidden = Boolean(!results.screened || results.stale);
    staleness.hidden = !results.stale;
    staleness.textContent = `What is shown below is run ${results.current + 1}, on ${results.clip}, not the setup above.`;
  }

  let drawn = null;
  function drawResults() {
    const results = model.get("results");
    const { history, current } = results;
    if (drawn !== (drawn = [current, results.account].join())) {
      fill(handed);
      fill(account, results.account ? [told(results), h("div.row", {}, explain, listen)] : h("p.faint", {}, "Choose a clip, and both sides run on it."));
    }
    const back = (index) => (event) => (event.preventDefault(), send("back", { index }));
    const entry = (text, index) =>
      h(index === current ? "li.here" : "li", {}, h("a", { href: "#", "aria-label": `run ${index + 1}`, onclick: back(index) }, text));
    const list = h("ol.history", {}, history.map(entry));
    const title = h("summary", {}, `History (${history.length}): click a run to go back to it`);
    refill(past, history.length > 1 && h("details", { open: past.querySelector("details")?.open ?? true }, title, list));
    list.scrollTop = list.scrollHeight * (current / history.length);
    drawSettings();
    drawState();
  }

  root.append(setupPart, statusLine(model), staleness, h("div.outcome", {}, account, h("div", {}, settings, past)));
  model.on("change:setup", drawSetup);
  model.on("msg:custom", ({ opened }) => opened && (delete paths[opened], drawSetup()));
  model.on("change:results", drawResults);
  let error;
  model.on("change:status", () => {
    drawState();
    if (error !== (error = model.get("status").error) && error) drawSetup(); // a refused value goes back
  });
  drawSetup();
  drawResults();
  send("watch");
}

export default { render };
