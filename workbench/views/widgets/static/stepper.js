// The stepper. The kernel sends a view of the run and a sheet for one attempt; the cursor is ours.

const PLAY_MILLISECONDS = 180;
const USUAL_SIGNALS = ["logprob", "entropy", "eot_logprob", "repeat_count"];
const KEYS = "← → step · Shift: 10 · Home End · Space play · F finding · D difference (Shift: back) · PgUp PgDn window · H hear · Esc stop the sound";
const PICTURE_MILLISECONDS = 300; // of rest, before the kernel is asked to draw

const order = (a, b) => a.window - b.window || a.attempt - b.attempt || a.step - b.step;

function render({ model, el }) {
  const root = frame("stepper", el);
  const [top, body, picture] = [h("div"), h("div"), h("div.picture")];
  const sound = loudspeaker(model, followSound);
  const title = h("summary");
  const fold = h("details.fold", { ontoggle: () => sheet.tokens && move(step) }, title, top, body);
  const stopButton = button("Stop sound", "Esc", () => sound.pause(), { disabled: true });
  root.append(picture, exportRow(model), statusLine(model), fold, sound);
  playOnClick(root, model);
  const colourOf = (name) => view.runs.find((run) => run.name === name).colour;
  const choices = { colouring: "doubt", onward: false, signals: new Set(USUAL_SIGNALS) };
  let [view, sheet, step, panes, player, turning] = [{}, {}, 0, [], null, false];

  function move(to) {
    step = Math.max(0, Math.min(sheet.length - 1, to));
    for (const pane of panes) pane.update(step);
    model.set("cursor", [sheet.turn, step]);
    model.save_changes();
  }

  function go(place) {
    if (place.window === sheet.window && place.attempt === sheet.attempt) return move(place.step);
    turning = true;
    model.send({ do: "go", window: place.window, attempt: place.attempt, step: place.step });
  }

  function turn(by, to = 0) {
    const window = sheet.window + by;
    const exists = window in view.windows;
    if (exists && !turning) go({ window, step: to });
    return exists;
  }

  /** Steps on, into the next window if this one has ended. False at the end of the run. */
  function advance(by) {
    if (by > 0 ? step < sheet.length - 1 : step > 0) return move(step + by), true;
    return turn(Math.sign(by), by > 0 ? 0 : -1);
  }

  function jump(marks, direction) {
    const here = { window: sheet.window, attempt: sheet.attempt, step };
    const sorted = marks.filter((mark) => "window" in mark).sort((a, b) => direction * order(a, b));
    if (sorted.length) go(sorted.find((mark) => direction * order(mark, here) > 0) ?? sorted[0]);
  }

  /** Those of the kept texts, and those of this attempt, among which a timestamp can be. */
  const differences = () => [...view.differences, ...(sheet.forks ?? []).map((at) => ({ window: sheet.window, attempt: sheet.attempt, step: at }))];

  const playButton = button("Play", "Play or pause (Space)", () => play(!player), { class: "play" });
  function play(on) {
    clearInterval(player);
    player = on ? setInterval(() => advance(1) || play(false), PLAY_MILLISECONDS) : null;
    playButton.textContent = on ? "Pause" : "Play";
  }

  /** The playheads go with the sound, and so does the cursor. */
  function followSound(heard, time) {
    stopButton.disabled = !heard;
    for (const head of root.querySelectorAll(".playhead")) {
      const start = heard?.[head.closest(".mel") ? "inWindow" : "inRecording"];
      const share = (start + time) / +head.dataset.seconds;
      head.hidden = start == null || share < 0 || share > 1;
      head.style.left = percent(share);
    }
    followCues(body, heard && heard.inRecording + time);
    if (heard?.moments?.length !== sheet.length || !sheet.length) return;
    heard.turn ??= sheet.turn; // its moments are of this sheet alone
    heard.from ??= heard.inWindow === 0 ? 0 : step;
    const reached = Math.max(heard.from, heard.moments.findLastIndex((moment) => moment <= time));
    if (heard.turn === sheet.turn && reached !== step) move(reached);
  }

  const hear = (at) => askForSound(model, { do: "hear", step: at });
  function branch(at, change) {
    play(false);
    model.send({ do: "branch", step: at, onward: choices.onward, ...change });
  }
  function show(shown, against, place) {
    model.send({ do: "show", shown, against: against === shown ? view.shown : against, place });
  }

  function transport() {
    const slider = h("input", {
      type: "range",
      max: sheet.length - 1,
      "aria-label": "step",
      oninput: (event) => move(+event.target.value),
    });
    const readout = h("span.readout");
    const next = (name, marks, key) =>
      button(`Next ${name}`, `${key}; with Shift, the previous one`, (event) => jump(marks, event.shiftKey ? -1 : 1), {
        disabled: !marks.some((mark) => "window" in mark),
      });
    const node = h(
      "div.row",
      {},
      button("◂", "One step back (←)", () => advance(-1), { "aria-label": "back" }),
      playButton,
      button("▸", "One step on (→)", () => advance(1), { "aria-label": "forward" }),
      slider,
      readout,
      next("finding", view.findings, "F"),
      next("difference", differences(), "D"),
      button("Hear window", "Play this window's audio", () => hear(null)),
      stopButton,
    );
    const update = (at) => {
      slider.value = at;
      fill(readout, `step ${at} of 0–${sheet.length - 1} `, tokenLabel(sheet.labels[at]));
    };
    return { node, update };
  }

  function pickers() {
    const names = view.runs.map((run) => run.name);
    const run = view.runs.find((each) => each.name === view.shown);
    const numbered = (texts) => texts.map((text, index) => [index, text]);
    return h(
      "div.row.pickers",
      {},
      names.length > 1 && [
        choice("run", names, view.shown, (name) => show(name, view.against)),
        "against",
        choice("against", [["", "nothing"], ...names.filter((name) => name !== view.shown)], view.against, (name) =>
          show(view.shown, name),
        ),
      ],
      h("b", {}, `${run.title} ${view.state}`),
      tag(run.evidence, view.meaning),
      h("span.spacer"),
      sheet.tokens && [
        h("label", {}, "window", choice("window", numbered(view.windows), sheet.window, (w) => go({ window: +w, step: 0 }))),
        h("label", {}, "attempt", choice("attempt", numbered(sheet.attempts), sheet.attempt, (a) => go({ window: sheet.window, attempt: +a, step: 0 }))),
      ],
    );
  }

  function timeline() {
    const node = rendered(view.timeline);
    node.querySelectorAll(`.window [data-window="${sheet.window}"]`)[sheet.attempt]?.classList.add("here");
    const seconds = node.querySelector(".timeline").dataset.seconds;
    node.querySelector(".lane").append(h("div.playhead", { hidden: true, "data-seconds": seconds }));
    node.addEventListener("click", ({ target }) => {
      const { window, attempt, step = 0 } = target.dataset;
      if (window) go({ window: +window, attempt: attempt && +attempt, step: +step });
    });
    return node;
  }

  function toggle(text, checked, set) {
    const onchange = (event) => {
      set(event.target.checked);
      draw(step);
    };
    return h("label", {}, h("input", { type: "checkbox", checked, onchange }), text);
  }

  function ownToken() {
    const field = h("input", { type: "text", "aria-label": "token", placeholder: "any token", size: 10 });
    const act = (verb) => button(verb, "A word takes its leading space", () => branch(step, { [verb]: field.value }));
    const onward = toggle("a ban holds from here on", choices.onward, (on) => (choices.onward = on));
    return h("div.row.faint", {}, field, act("force"), act("ban"), onward);
  }

  function drawSteps() {
    if (!sheet.length) return [view.timeline && timeline(), h("p.faint", {}, "This attempt has no tokens.")];
    const sides = [{ ...sheet, name: view.shown, colour: colourOf(view.shown) }];
    if (sheet.other) sides.push({ ...sheet.other, name: view.against, colour: colourOf(view.against) });
    const signals = Object.keys(sheet.names).filter((name) => sides.some((side) => side.signals[name]));
    const controls = transport();
    const colourings = Object.entries(COLOURINGS).filter(([name]) => name !== "doubt" || sheet.tokens.some((token) => token.doubt != null));
    const [colouring] = colourings.find(([name]) => name === choices.colouring) ?? colourings[0];
    const tokens = tokenPane(sheet, colouring, (at) => (move(at), hear(at)));
    const lists = ["before", "after"].map((side) => candidatePane(sheet, side, branch));
    const beams = sheet.beams ? [beamPane(sheet, move)] : [];
    const charts = signals
      .filter((name) => choices.signals.has(name))
      .map((name) => signalChart(name, sheet.names[name], sides, sheet.fork, move));
    charts.unshift(spectrogram(sheet, move));
    panes = [controls, tokens, ...lists, ...beams, ...charts];
    const nodes = (list) => list.map((pane) => pane.node);
    const recolour = (value) => ((choices.colouring = value), draw(step));
    const pick = (name) => (on) => choices.signals[on ? "add" : "delete"](name);
    return [
      view.timeline && timeline(),
      controls.node,
      h(
        "div.columns",
        {},
        h(
          "div",
          {},
          h(
            "div.caption",
            {},
            h("span", {}, "deeper pink is less sure, by ", choice("colour", colourings, colouring, recolour)),
            h("span", {}, h("span.key", {}, "a finding"), sheet.tokens.some((token) => token.unconfirmed) && [" · ", h("span.unconfirmed", {}, "not confirmed")], sheet.tokens.some((token) => token.split) && [" · ", h("span.key.split", {}, "one character, several steps")], " · click to hear"),
          ),
          tokens.node,
          h("div.lists", {}, nodes(lists)),
          ownToken(),
          nodes(beams),
        ),
        h("div", {}, nodes(charts), sheet.unmatched && h("p.faint.unmatched", {}, `${view.against} is not drawn: it decoded no window like this one, from ${sheet.unmatched}.`)),
      ),
      h(
        "details",
        { open: choices.more, ontoggle: (event) => (choices.more = event.target.open) },
        h("summary", {}, "More signals, the prompt, keys and notes"),
        h("div.row.faint", {}, signals.map((name) => toggle(sheet.names[name], choices.signals.has(name), pick(name)))),
        h("p.faint", {}, "Prompt: ", sheet.prompt),
        [KEYS, ...view.notes].map((text) => h("p.faint", {}, text)),
      ),
    ];
  }

  let pictureTimer = null;
  function drawPicture() {
    const { key, png, headings } = model.get("picture");
    clearTimeout(pictureTimer);
    picture.hidden = !sheet.picture;
    picture.classList.toggle("outdated", key !== sheet.picture);
    if (key !== sheet.picture) {
      if (sheet.picture) pictureTimer = setTimeout(() => model.send({ do: "picture" }), PICTURE_MILLISECONDS);
    } else if (picture.dataset.key !== key) {
      picture.dataset.key = key;
      fill(picture, h("img", { src: `data:image/png;base64,${png}`, alt: headings.join(". ") }));
    }
  }

  function draw(at) {
    const scrolled = view === model.get("view") ? body.querySelector(".findings")?.scrollTop : 0;
    [view, sheet, panes, turning] = [model.get("view"), model.get("sheet"), [], false];
    root.hidden = !view.runs;
    if (!view.runs) return;
    title.hidden = !view.folded;
    fold.open ||= !view.folded;
    title.textContent = `Step through the tokens${view.clip ? ` of ${view.clip}` : ""}`;
    const finding = (mark) => {
      const onclick = (event) => (event.preventDefault(), go(mark));
      const text = "window" in mark ? h("a", { href: "#", "aria-label": mark.text, onclick }, mark.text) : mark.text;
      return h("li", {}, mark.span && [hearButton(mark.span, mark.text), " "], mark.remark && [tag("remark"), " "], text);
    };
    drawPicture();
    body.dataset.run = view.shown;
    refill(top, view.pair && alignedPane(view, colourOf, (name, place) => show(name, view.against, place)), pickers());
    body.className = colourOf(view.shown);
    refill(
      body,
      view.findings.length > 0 && h("ul.findings", {}, view.findings.map(finding)),
      h(view.estimated ? "p.scope" : "p.faint.scope", {}, view.scope),
      sheet.tokens ? drawSteps() : [rendered(view.text), view.timeline && timeline(), h("div.row.faint", {}, stopButton, "This run has no steps.")],
    );
    body.querySelector(".findings")?.scrollTo(0, scrolled ?? 0);
    showPlaying(ear.playing);
    if (sheet.tokens) move(at);
    else play(false);
  }

  root.addEventListener("keydown", (event) => {
    if (event.key === "Escape") ear.stop();
    const typing = event.target.matches("select, input[type=text]");
    const pressing = event.key === " " && event.target.matches("button, summary, [type=checkbox]");
    if (!sheet.tokens || !fold.open || typing || pressing || event.ctrlKey || event.metaKey || event.altKey) return;
    const [stride, direction] = event.shiftKey ? [10, -1] : [1, 1];
    const action = {
      arrowright: () => advance(stride),
      arrowleft: () => advance(-stride),
      home: () => move(0),
      end: () => move(Infinity),
      pagedown: () => turn(1),
      pageup: () => turn(-1),
      " ": () => play(!player),
      f: () => jump(view.findings, direction),
      d: () => jump(differences(), direction),
      h: () => hear(step),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    root.focus({ preventScroll: true }); // the button that has the focus may be redrawn
    action();
  });
  // JupyterLab takes the focus for its cell on a click, and the keys would go with it.
  root.addEventListener("click", ({ target }) => {
    if (!target.closest("input, select, .findings") && getSelection().isCollapsed) root.focus({ preventScroll: true });
  });

  // A view and its sheet come in one message, and whichever is heard of first draws both.
  const stale = () => view !== model.get("view") || sheet !== model.get("sheet");
  const redraw = () => stale() && draw(model.get("sheet").step);
  model.on("change:view", redraw);
  model.on("change:sheet", redraw);
  model.on("change:picture", drawPicture);
  const [turnSeen, stepSeen] = model.get("cursor");
  draw(turnSeen === model.get("sheet").turn ? stepSeen : model.get("sheet").step);
  return () => (play(false), sound.pause(), clearTimeout(pictureTimer));
}

export default { render };
