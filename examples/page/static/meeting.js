// Statuses come from the scheduler's results topic, and inboxes from the FCM stand-in.

import { avatar, backend, element, reporting, say } from "./page.js";

const POLL_MS = 250;

export async function startMeeting(panel, visit) {
  const call = (action) => backend(`/visits/${visit.id}/meeting/${action}`);
  const start = panel.querySelector(".start");
  let state = await call("state");
  let queue = Promise.resolve();
  let poll;

  // One call at a time, so that an older state never overwrites a newer one.
  const update = (action) => {
    queue = queue.then(
      reporting(panel, async () => {
        state = await call(action);
        draw();
      }),
    );
    return queue;
  };

  const rows = state.pushes.map(({ title }) => {
    const badge = element("span", { className: "badge" });
    const row = element("li", {}, badge, element("span", {}, title));
    panel.querySelector(".plan").append(row);
    return { row, badge };
  });

  const phones = state.members.map(({ name }, index) => {
    const inbox = element("ol", { className: "inbox", ariaLabel: `${name}'s notifications` });
    const withdraw = element("button", { ariaLabel: `Withdraw ${name}` });
    withdraw.onclick = () => update(`withdraw/${index}`);
    const screen = element("div", { className: "screen" }, inbox);
    const owner = element("div", { className: "owner" }, avatar(name), element("b", {}, name), withdraw);
    const phone = element("div", { className: "phone" }, screen, owner);
    panel.querySelector(".phones").append(phone);
    return { phone, inbox, withdraw };
  });

  function draw() {
    const running = state.pushes.some(({ due, status }) => due && !status);
    state.pushes.forEach(({ due, status }, index) => {
      const seconds = Math.max(0, Math.ceil(due - Date.now() / 1000));
      rows[index].row.className = status?.toLowerCase() ?? (due ? "pending" : "");
      rows[index].badge.textContent = status ?? (due ? `0:${String(seconds).padStart(2, "0")}` : "–:––");
    });
    state.members.forEach(({ withdrawn, inbox: pushes }, index) => {
      const { phone, inbox, withdraw } = phones[index];
      phone.classList.toggle("withdrawn", withdrawn);
      withdraw.disabled = withdrawn || !running;
      withdraw.textContent = withdrawn ? "Withdrawn" : "Withdraw";
      if (pushes.length < inbox.children.length) inbox.replaceChildren();
      for (const { title, body } of pushes.slice(inbox.children.length)) {
        inbox.prepend(element("li", {}, element("b", {}, title), element("span", {}, body)));
      }
    });
    clearTimeout(poll);
    if (running) poll = setTimeout(update, POLL_MS, "state");
    else if (state.pushes[0].due) say(panel, summary(state.pushes));
  }

  const hint = panel.querySelector("footer").textContent;
  start.onclick = async () => {
    say(panel, hint, "");
    await update("start");
    start.textContent = "Start again";
  };
  draw();
}

function summary(pushes) {
  const count = (wanted) => pushes.filter(({ status }) => status === wanted).length;
  return `The scheduler reports ${count("DONE")} sent and ${count("DISMISSED")} dismissed.`;
}
