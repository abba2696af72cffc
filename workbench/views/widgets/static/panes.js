// The stepper's text panes. Each gives its node, and how to update it for a step.

const MOST_ENTROPY = 5; // nats, at which the colour is full
const COLOURINGS = { doubt: "a second listening", probability: "probability", entropy: "entropy" };

function tokenPane(sheet, colouring, pick) {
  const entropy = sheet.signals.entropy?.values;
  const doubt = ({ probability, doubt: ofWord }, step) => {
    if (colouring === "doubt") return ofWord ?? 0;
    if (probability == null) return 0;
    return colouring === "entropy" ? Math.min(1, entropy[step] / MOST_ENTROPY) : 1 - probability;
  };
  const cells = sheet.tokens.map((token, step) => {
    const marks = [token.special && "special", token.split && "split", token.loop && "looping", token.fault && "faulty", token.unconfirmed && "unconfirmed", token.overruled && "overruled"];
    const { text, part, tip } = sheet.labels[step];
    const about = [part ? `${text} (${part})` : text, tip, `probability ${fixed(token.probability)}`, token.doubt != null && `${fixed(100 * token.doubt, 0)} % likely to be wrong`, token.fault];
    const attributes = {
      style: `--doubt:${doubt(token, step)}`,
      title: `step ${step}: ${about.filter(Boolean).join(", ")}`,
      onclick: () => pick(step),
    };
    return h(["span", ...marks.filter(Boolean)].join("."), attributes, token.text);
  });
  const missing = (step) =>
    sheet.tokens[step].missing.map(([words, span]) =>
      h("ins", { "data-start": span?.[0], "data-end": span?.[1], title: "Play it, levelled" }, `[missing: ${words}]`),
    );
  const node = h("div.tokens", { dir: "auto" }, cells.map((cell, step) => [missing(step), cell]));
  let current = cells[0];
  const update = (step) => {
    current.classList.remove("current");
    (current = cells[step]).classList.add("current");
    const above = current.offsetTop - node.scrollTop;
    if (above < 0 || above > node.clientHeight - 24) node.scrollTop = current.offsetTop - 30;
  };
  return { node, update };
}

/** Of subtitles, outlines the cue that is heard at `seconds`, and brings it into view. */
function followCues(node, seconds) {
  const cues = node.querySelector(".cues");
  if (!cues) return;
  const isHeard = ({ dataset }) => +dataset.from <= seconds && seconds < +dataset.until;
  const now = seconds == null ? undefined : [...cues.querySelectorAll("[data-from]")].findLast(isHeard);
  if (now?.matches(".current")) return;
  cues.querySelector(".current")?.classList.remove("current");
  now?.classList.add("current");
  if (now) cues.scrollTop = now.offsetTop - cues.clientHeight / 3;
}

function candidatePane(sheet, side, branch) {
  const scores = sheet[side];
  const title = h("div.caption", {}, `${side} the rules`, scores && tag(scores.evidence));
  if (!scores) {
    return { node: h("div", {}, title, h("p.faint", {}, "Not recorded in this run.")), update() {} };
  }
  const body = h("tbody");
  const row = (step, [token, label, logit, probability, chosen, rule]) =>
    h(
      chosen ? "tr.chosen" : "tr",
      {},
      h("td", {}, tokenLabel(label), rule && h("i.rule", {}, rule)),
      h("td.n.share", { style: `--share:${percent(probability)}`, title: "probability" }, fixed(probability, 3)),
      h("td.n.faint", { title: "logit" }, logit == null ? "masked" : fixed(logit)),
      h(
        "td.n",
        {},
        chosen
          ? button("ban", "Ban this token, and decode on", () => branch(step, { ban: token }))
          : button("force", "Force this token, and decode on", () => branch(step, { force: token })),
      ),
    );
  return {
    node: h(`div.candidates.${side}`, {}, title, h("table", {}, body)),
    update: (step) => fill(body, scores.steps[step].map((candidate) => row(step, candidate))),
  };
}

function beamPane({ beams }, move) {
  const body = h("tbody");
  let outcome = "the winner led throughout";
  if (beams.trails) outcome = "the winner won from behind, by ending or on length";
  if (beams.overtook != null) {
    outcome = button(`the winner overtook at step ${beams.overtook}`, "Go there", () => move(beams.overtook));
  }
  const row = ([text, score, wins]) =>
    h(
      wins ? "tr.chosen" : "tr",
      {},
      h("td.n", { title: "summed log-probability" }, fixed(score)),
      h("td", {}, h("span", { dir: "auto" }, text), wins && h("i.rule", {}, "winner")),
    );
  return {
    node: h("div.beams", {}, h("div.caption", {}, "beams, best first", h("span", {}, outcome)), h("table", {}, body)),
    update: (step) => fill(body, (beams.steps[step] ?? []).map(row)),
  };
}

const ROLES = { "leads-to-loop": "leads into the loop", "after-loop": "after a loop" };

/** Both texts in two columns that stay level. `open` is given a run and a place in it. */
function alignedPane(view, colourOf, open) {
  const cell = ({ text, loops, place }, i) =>
    h(
      `div.parted.${colourOf(view.pair[i])}`,
      { dir: "auto", onclick: () => place && open(view.pair[i], place) },
      text.trim() ? h(loops ? "span.loop" : "span", {}, text) : h("span.faint", {}, "nothing"),
    );
  const heads = view.pair.map((name) => {
    const run = view.runs.find((each) => each.name === name);
    return h("div.head", {}, h(`span.side.${colourOf(name)}`, {}, name), ` ${run.title} `, tag(run.evidence));
  });
  const rows = view.aligned.map((row) =>
    row.sides
      ? [ROLES[row.role] && h("div.role", {}, ROLES[row.role]), row.sides.map(cell)]
      : view.pair.map(() => h("div.same", { dir: "auto" }, row.same)),
  );
  return [
    h("p.lead.verdict", {}, h("b", {}, view.verdict)),
    view.caveats.map((caveat) => h("p.warning", {}, caveat)),
    h("div.aligned", {}, heads, rows),
  ];
}
