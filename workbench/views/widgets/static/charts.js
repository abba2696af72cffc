// Plots are drawn once for each attempt. Moving the cursor only moves a line and writes a number.

const percent = (share) => `${100 * share}%`;

/** Calls `pick` with the pointer's place, from 0 to 1 on each axis, while it is held down. */
function scrubbable(node, pick) {
  const follow = (event) => {
    if (!(event.buttons & 1)) return;
    const box = node.getBoundingClientRect();
    pick((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
  };
  node.addEventListener("pointerdown", (event) => {
    node.setPointerCapture(event.pointerId);
    follow(event);
  });
  node.addEventListener("pointermove", follow);
  return node;
}

/** One signal. `sides` holds the shown run and, perhaps, another, whose words share its columns. */
function signalChart(name, title, sides, fork, move) {
  const having = sides.filter((side) => side.signals[name]);
  const column = (side, step) => side.columns?.[step] ?? step;
  const length = Math.max(...sides.map((side) => column(side, side.length - 1) + 1));
  const known = having.flatMap((side) => side.signals[name].values).filter((v) => v != null);
  const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
  const point = (side, step, value) => `${column(side, step) + 0.5} ${95 - (90 * (value - low)) / (high - low || 1)}h0`;
  const line = (side, values = side.signals[name].values) =>
    values.map((v, i) => (v == null ? "" : `${values[i - 1] == null ? "M" : "L"}${point(side, i, v)}`)).join("");
  const lone = (side, values = side.signals[name].values) =>
    values.map((v, i) => (v != null && values[i - 1] == null && values[i + 1] == null ? `M${point(side, i, v)}` : "")).join("");
  const shade = (side, [onset, end]) =>
    h("rect", { x: column(side, onset), width: column(side, end - 1) + 1 - column(side, onset), height: 100 });
  const stepAt = (x) => (sides[0].columns ? sides[0].columns.findLastIndex((each) => each <= x) : x);
  const cursor = h("div.cursor");
  const readouts = having.map((side) => h(`b.side.${side.colour}`));
  const plot = h(
    "div.plot",
    {},
    h(
      "svg",
      { viewBox: `0 0 ${length} 100`, preserveAspectRatio: "none" },
      sides.map((side) => side.loops.map((loop) => shade(side, loop))),
      fork != null && h("path.difference", { d: `M${fork + 0.5} 0v100` }),
      having.map((side) => h(`path.lone.${side.colour}`, { d: lone(side) })),
      having.map((side) => h(`path.${side.colour}.${side === sides[0] ? "" : "against"}`, { d: line(side) })),
    ),
    h("span.limit.high", {}, +high.toFixed(1)),
    h("span.limit.low", {}, +low.toFixed(1)),
    cursor,
  );
  const legend = having.map((side, i) => [sides.length > 1 ? `\u2003${side.name}: ` : " ", readouts[i], " ", side.signals[name].evidence]);
  const node = h(
    "div.chart",
    { "data-signal": name },
    h("div.caption", {}, h("span", {}, title), h("span", {}, legend)),
    scrubbable(plot, (x) => move(stepAt(Math.floor(x * length)))),
  );
  const update = (step) => {
    const here = column(sides[0], step);
    cursor.style.left = percent((here + 0.5) / length);
    having.forEach((side, i) => {
      const value = side.signals[name].values[side.columns?.indexOf(here) ?? step];
      readouts[i].textContent = fixed(value, Number.isInteger(value) ? 0 : 2);
    });
  };
  return { node, update };
}

/** The mel, under the path of attention: across is time, and up is the step. */
function spectrogram(sheet, move) {
  const { mel, length } = sheet;
  if (!mel) return { node: h("p.faint", {}, "No spectrogram was recorded."), update() {} };
  const attention = sheet.signals.attention;
  const points = (attention?.values ?? []).map((t, i) => [t / mel.shown, 1 - (i + 0.5) / length]);
  const dots = (looping) =>
    points.map(([x, y], i) => (sheet.tokens[i].loop === looping ? `M${x} ${y}h0` : "")).join("");
  const [cursor, spot, readout] = [h("div.cursor"), h("div.spot"), h("b")];
  const plot = h(
    "div.plot.mel",
    {},
    h("img", { src: `data:image/png;base64,${mel.png}`, alt: "Spectrogram", draggable: "false" }),
    h(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      h("path.dots", { d: dots(false) }),
      h("path.dots.looping", { d: dots(true) }),
    ),
    sheet.faults.map(([kind, start, end]) =>
      h("div.fault", { style: `left:${percent(start / mel.shown)};width:${percent((end - start) / mel.shown)}` }, kind),
    ),
    attention && [cursor, spot],
    h("div.playhead", { hidden: true, "data-seconds": mel.shown }),
  );
  const nearest = (x, y) => {
    const far = points.map((point) => Math.hypot(4 * (point[0] - x), point[1] - y));
    if (far.length) move(far.indexOf(Math.min(...far)));
  };
  const padding = mel.padding > 0.05 ? `, then ${fixed(mel.padding, 1)} s of padding` : "";
  const node = h(
    "div.chart",
    {},
    h(
      "div.caption",
      {},
      h("span", {}, `mel: ${fixed(mel.audio, 1)} s of audio${padding}`),
      h("span", {}, attention ? ["attention at ", readout, ` ${attention.evidence}`] : "no attention"),
    ),
    scrubbable(plot, nearest),
  );
  const update = (step) => {
    if (!attention) return;
    cursor.style.left = spot.style.left = percent(points[step][0]);
    spot.style.top = percent(points[step][1]);
    readout.textContent = `${fixed(attention.values[step])} s`;
  };
  return { node, update };
}
