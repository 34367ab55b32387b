// Aftercommit keeps titles and thumbnails. Content is the application's: here, localStorage.

import { INKS, SAMPLES, paint } from "./drawing.js";
import { element, reporting, say } from "./page.js";
import { Thumbnails } from "./thumbnails.js";

export async function startEditor(panel, visit) {
  const service = new Thumbnails(visit.thumbnailUrl);
  const form = panel.querySelector("form");
  const canvas = panel.querySelector("canvas");
  const title = form.elements.title;
  let current;

  function open({ docId, title: text }) {
    current = { docId, strokes: JSON.parse(localStorage.getItem(`strokes-${docId}`)) ?? [] };
    title.value = text;
    paint(canvas, current.strokes);
  }

  async function save(doc, text) {
    const picture = element("canvas", { width: canvas.width, height: canvas.height });
    paint(picture, doc.strokes);
    doc.docId ??= (await service.call("POST", "/document", { title: text })).docId;
    localStorage.setItem(`strokes-${doc.docId}`, JSON.stringify(doc.strokes));
    return service.save(doc.docId, text, picture);
  }

  async function list() {
    const { items } = await service.call("GET", "/document?limit=24");
    panel.querySelector(".grid").replaceChildren(...items.map(card));
    return items;
  }

  function card(doc) {
    const picture = doc.thumbnailUrl ? element("img", { src: doc.thumbnailUrl, alt: "" }) : element("i", {});
    const caption = element("span", {}, element("b", {}, doc.title), element("small", {}, doc.thumbnailStatus));
    const remove = element("button", { className: "remove", ariaLabel: `Delete ${doc.title}` }, "×");
    remove.onclick = reporting(panel, async () => {
      await service.call("DELETE", `/document/${doc.docId}`);
      localStorage.removeItem(`strokes-${doc.docId}`);
      if (current.docId === doc.docId) open({ title: "Untitled" });
      await list();
      say(panel, "Deleted. The outbox-worker removes its images from S3.");
    });
    return element("li", {}, element("button", { className: "card", onclick: () => open(doc) }, picture, caption), remove);
  }

  for (const [index, ink] of Object.keys(INKS).entries()) {
    const choice = element("input", { type: "radio", name: "ink", value: ink, ariaLabel: ink, checked: !index });
    choice.style.color = INKS[ink];
    panel.querySelector(".inks").append(choice);
  }

  function extend(event) {
    const scale = canvas.width / canvas.clientWidth;
    current.strokes.at(-1).points.push([event.offsetX, event.offsetY].map((at) => Math.round(at * scale)));
    paint(canvas, current.strokes);
  }
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    current.strokes.push({ ink: form.elements.ink.value, width: 9, points: [] });
    extend(event);
  };
  canvas.onpointermove = (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) extend(event);
  };

  panel.querySelector(".new").onclick = () => open({ title: "Untitled" });
  form.onsubmit = reporting(panel, async (event) => {
    event.preventDefault();
    const button = form.querySelector("button");
    button.disabled = true;
    try {
      const bytes = await save(current, title.value);
      await list();
      const uploaded = `Saved. ${(bytes / 1024).toFixed(1)} KiB went straight to S3, and is now the thumbnail.`;
      say(panel, bytes ? uploaded : "Saved. The picture is unchanged, so nothing was uploaded.");
    } finally {
      button.disabled = false;
    }
  });

  open({ title: "Untitled" });
  const untouched = current;
  let documents = await list();
  if (!documents.length) {
    for (const [text, strokes] of Object.entries(SAMPLES)) await save({ strokes: structuredClone(strokes) }, text);
    documents = await list();
  }
  if (current === untouched && !current.strokes.length) open(documents[0]);
}
