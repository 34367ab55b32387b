import { startChat } from "./chat.js";
import { startEditor } from "./editor.js";
import { startMeeting } from "./meeting.js";
import { backend, reporting } from "./page.js";

const visit = backend("/visits");

for (const [id, start] of Object.entries({ chat: startChat, meeting: startMeeting, editor: startEditor })) {
  const panel = document.getElementById(id);
  reporting(panel, async () => start(panel, await visit))();
}
