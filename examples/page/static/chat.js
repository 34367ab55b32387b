// Two users, each on their own gateway. Ticks move only when that user's socket says so.
// The messages' text never leaves the page: Aftercommit sees only their numbers.

import { avatar, backend, element, reporting, say } from "./page.js";
import { ReadReceipts } from "./read-receipts.js";

const NAMES = ["Ana", "Ben"];
const OPENING = [
  [0, "Dinner at seven?"],
  [1, "Yes! Where?"],
  [0, "The noodle bar"],
];

export async function startChat(panel, visit) {
  const messages = [];
  const commits = [];
  const call = (user, action) => backend(`/visits/${visit.id}/chat/${user}/${action}`);

  async function send(user, text) {
    const number = BigInt(await call(user, "send"));
    messages.push({ from: user, number, text });
    panes.forEach((pane) => pane.draw());
  }

  function createPane(user) {
    const name = NAMES[user];
    const replica = user % visit.gateways.length;
    const receipts = new ReadReceipts(visit.gateways[replica], () => call(user, "token"));
    const link = element("span", { className: "link" }, "connecting");
    const list = element("ol", { className: "messages" });
    const read = element("button", { className: "read", hidden: true });
    const input = element("input", {
      placeholder: "Message",
      ariaLabel: `Message from ${name}`,
      maxLength: 500,
      required: true,
    });
    const form = element("form", {}, input, element("button", { ariaLabel: `Send as ${name}` }, "↑"));
    const title = element("header", {}, avatar(name), element("b", {}, name), link);
    panel.querySelector(".panes").append(element("div", { className: "pane" }, title, list, read, form));

    function draw() {
      const markers = receipts.markers(visit.room);
      const isRead = ({ from, number }) => number <= markers.get(visit.users[1 - from]);
      list.replaceChildren(...messages.map((message) => bubble(message, user, isRead(message))));
      const unread = messages.filter((message) => message.from !== user && !isRead(message)).length;
      Object.assign(read, { hidden: !unread, textContent: `Mark ${unread} as read` });
      list.scrollTop = list.scrollHeight;
    }

    read.onclick = reporting(panel, () => (commits[user] = call(user, "read")));
    form.onsubmit = reporting(panel, async (event) => {
      event.preventDefault();
      const text = input.value;
      input.value = "";
      await send(user, text);
    });
    receipts.addEventListener("status", ({ detail: { status } }) => {
      link.className = `link ${status}`;
      link.textContent = status === "ready" ? `replica ${replica + 1}` : status;
    });
    receipts.addEventListener("error", ({ detail }) => say(panel, detail.message, "bad"));
    receipts.addEventListener("read", async ({ detail: { reader, messageNo } }) => {
      const arrivedAt = Date.now();
      draw();
      const other = 1 - user;
      if (reader !== visit.users[other] || !commits[other]) return;
      const ms = Math.max(0, Math.round(arrivedAt - (await commits[other]) * 1000));
      say(panel, `${NAMES[other]} read up to message ${messageNo}: ${ms} ms from commit to ${name}'s socket.`);
    });
    receipts.subscribe(visit.room);
    return { draw };
  }

  const panes = [0, 1].map(createPane);
  for (const [user, text] of OPENING) {
    await call(user, "read");
    await send(user, text);
  }
}

function bubble({ from, text }, user, isRead) {
  const item = element("li", { className: from === user ? "mine" : "theirs" }, element("span", {}, text));
  if (from === user) {
    const state = isRead ? "read" : "sent";
    item.append(element("i", { className: `ticks ${state}`, role: "img", ariaLabel: state }));
  } else if (!isRead) {
    item.classList.add("unread");
  }
  return item;
}
