// Sound. The widgets of a page share one state, so that one sound plays at a time.

const ear = (globalThis.workbenchEar ??= { ticket: null, playing: null, stop() {} });

const spanKey = ({ run, start, end }) => `${run} ${+start} ${+end}`;

/** Asks the kernel for a sound. Only the page that holds the ticket will play it. */
function askForSound(model, request) {
  ear.stop();
  Object.assign(ear, { ticket: String(Math.random()), asked: request.do === "play" ? spanKey(request) : null });
  model.send({ ...request, ticket: ear.ticket });
}

function spanOf(node) {
  const { start, end } = node.dataset;
  return { run: node.closest("[data-run]")?.dataset.run, start: +start, end: +end };
}

/** A click on anything with seconds in its data plays them, and a second click stops it. */
function playOnClick(root, model) {
  root.addEventListener("click", ({ target }) => {
    const node = target.closest("[data-start]");
    if (!node || !getSelection().isCollapsed && !node.matches("button")) return;
    if (spanKey(spanOf(node)) === ear.playing) ear.stop();
    else askForSound(model, { do: "play", ...spanOf(node) });
  });
}

/** Its label also lets it keep the focus when the stepper is redrawn at the finding. */
function hearButton([start, end], what) {
  return h("button.hear", { "data-start": start, "data-end": end, title: "Play it, levelled", "aria-label": `Hear or stop ${what}` }, "Hear");
}

function showPlaying(key) {
  ear.playing = key;
  for (const node of document.querySelectorAll(".wb button.hear")) {
    node.textContent = spanKey(spanOf(node)) === key ? "Stop" : "Hear";
  }
}

/** Plays what the kernel sends. `follow` is given its message and the time, or null at the end. */
function loudspeaker(model, follow) {
  const audio = h("audio");
  let [heard, key] = [null, null];
  const tick = () => {
    if (audio.paused) return;
    follow(heard, audio.currentTime);
    requestAnimationFrame(tick);
  };
  audio.addEventListener("playing", () => (showPlaying(key), tick()));
  audio.addEventListener("pause", () => audio.paused && (showPlaying(null), follow(null)));
  model.on("msg:custom", (message, buffers) => {
    if (message.is !== "sound" || message.ticket !== ear.ticket || !audio.isConnected) return;
    [heard, key] = [message, ear.asked];
    Object.assign(ear, { ticket: null, stop: () => audio.pause() });
    URL.revokeObjectURL(audio.src);
    audio.src = URL.createObjectURL(new Blob(buffers, { type: "audio/flac" }));
    audio.play().catch(() => {}); // the next click interrupts it
  });
  return audio;
}
