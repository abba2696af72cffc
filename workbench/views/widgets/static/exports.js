// What leaves the page: a report to download, and text for the clipboard.

/** Copies `text`, and says so in `node`. */
async function handOver(node, text, what) {
  // Browsers give the clipboard only to localhost and https, so the text is shown as well.
  const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  const title = copied ? `Copied ${what} to the clipboard` : `The clipboard is closed to this page: copy ${what} from here`;
  fill(node, h("details", { open: !copied }, h("summary", {}, title), h("pre", {}, text)));
}

/** Its parts persist, with what was typed and ticked. A summary goes with its runs; a file stays. */
function exportRow(model) {
  const subject = h("select", { "aria-label": "subject", title: "What to export" });
  const file = h("input", { type: "text", "aria-label": "report file", value: "report.html", size: 12 });
  const [audio, redact] = ["audio", "redact"].map((name) => h("input", { type: "checkbox", "aria-label": name }));
  const send = (command, more) => model.send({ do: command, subject: subject.value, redact: redact.checked, ...more });
  const handed = h("div.copied");
  const [written, download] = [h("span.faint"), h("span")];
  const tell = () => (written.textContent = `${model.get("exported")} `);
  model.on("change:exported", () => (fill(download), tell()));
  tell();
  let loads = model.get("view").loads;
  model.on("change:view", () => loads !== (loads = model.get("view").loads) && fill(handed));
  const list = () => fill(subject, model.get("subjects").map((name) => h("option", {}, name)));
  model.on("change:subjects", list);
  list();
  model.on("msg:custom", (message, buffers) => {
    if (message.is === "text") handOver(handed, message.text, `the summary of ${message.of}`);
    if (message.is !== "report") return;
    URL.revokeObjectURL(download.querySelector("a")?.href);
    const href = URL.createObjectURL(new Blob(buffers, { type: "text/html" }));
    fill(download, h("a", { href, download: message.name }, `Download ${message.name}`), h("span.faint", {}, ` of ${message.of}`));
  });
  const row = h(
    "div.row.exports",
    {},
    button("Export report", "Write one HTML file", () => send("export", { path: file.value, audio: audio.checked })),
    button("Copy summary", "Markdown, for a bug report", () => send("summary")),
    h("label", {}, "of ", subject),
    h("label", { title: "Put the recording into the report" }, audio, "audio"),
    h("label", { title: "Leave out audio, spectrogram, paths, text and token ids" }, redact, "redact"),
    file,
  );
  return h("div", {}, row, h("div.exported", {}, written, download), handed);
}
