// A browser client for the read-fanout gateway, with no dependencies. Copy it into your app.
//
//   const receipts = new ReadReceipts("wss://example.com/ws", fetchToken);
//   receipts.addEventListener("read", ({ detail: { room, reader, messageNo } }) => { ... });
//   receipts.subscribe(7);
//
// Events, each with its fields in `detail`:
//   read    { room, reader, messageNo }  a marker rose; never repeated, never backwards
//   status  { status, code }             "connecting", "ready", "waiting" or "closed"
//   error   { code, message, room }      the gateway ended a subscription, or a token fetch failed
//
// Room and message numbers come out as BigInt, because they may pass 2^53.
// A connection that dies silently is noticed after 40 seconds without a frame, and replaced.

const ANSWER_MS = 15_000;
const QUIET_MS = 25_000;
const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 30_000;
const STEADY_MS = 10_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class ReadReceipts extends EventTarget {
  status = "closed";
  #url;
  #getToken;
  #rooms = new Map();
  #attempt = null; // One try at a connection. Whatever outlives its attempt does nothing.
  #failures = 0;

  /** `getToken` returns a fresh JWT or a promise of one. It is called again before each expiry. */
  constructor(url, getToken) {
    super();
    this.#url = url;
    this.#getToken = getToken;
    this.connect();
  }

  /** Watch a room. Give `getToken` if the room is not in the connection's own token. */
  subscribe(room, getToken) {
    const id = toId(room);
    const markers = this.#rooms.get(id)?.markers ?? new Map();
    this.#rooms.set(id, { markers, getToken });
    if (this.status === "ready") this.#subscribe(this.#attempt, id);
  }

  unsubscribe(room) {
    const id = toId(room);
    if (this.#rooms.delete(id) && this.status === "ready") {
      this.#send(this.#attempt, { type: "UNSUBSCRIBE", room_no: String(id) });
    }
  }

  /** The highest message read, by reader. A reader who is absent is unknown, not unread. */
  markers(room) {
    return new Map(this.#rooms.get(toId(room))?.markers);
  }

  /** Start again after `close`, or after the gateway refused the token. */
  connect() {
    if (this.status !== "closed") return;
    globalThis.addEventListener?.("online", this.refresh);
    this.#open();
  }

  close(code) {
    globalThis.removeEventListener?.("online", this.refresh);
    this.#abandon();
    this.#setStatus("closed", code);
  }

  /** Send a new token now, for example one that lists a new room. It also tests the link. */
  refresh = async () => {
    const attempt = this.#attempt;
    if (this.status !== "ready") return;
    const token = await this.#token(this.#getToken);
    if (token) this.#authenticate(attempt, token);
    else this.#after(attempt, "refresh", 2000 + Math.random() * 3000, this.refresh);
  };

  async #open() {
    const attempt = (this.#attempt = { timers: new Map() });
    this.#after(attempt, "answer", ANSWER_MS, () => this.#retry());
    this.#setStatus("connecting");
    // The token comes first, because the gateway waits only five seconds for it.
    const token = await this.#token(this.#getToken);
    if (attempt !== this.#attempt) return;
    if (!token) return this.#retry();
    const socket = (attempt.socket = new WebSocket(this.#url));
    socket.onopen = () => this.#authenticate(attempt, token);
    socket.onmessage = ({ data }) => this.#receive(attempt, JSON.parse(data));
    socket.onclose = ({ code }) => (code >= 4400 && code < 4500 ? this.close(code) : this.#retry(code));
  }

  #retry(code) {
    // A link that drops straight after READY must not reset the back-off.
    if (Date.now() - this.#attempt.readyAt > STEADY_MS) this.#failures = 0;
    this.#abandon();
    const longest = Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** this.#failures++);
    this.#attempt = { timers: new Map() };
    this.#after(this.#attempt, "retry", Math.random() * longest, () => this.#open());
    this.#setStatus("waiting", code);
  }

  #abandon() {
    const { socket, timers } = this.#attempt ?? {};
    this.#attempt = null;
    timers?.forEach((timer) => clearTimeout(timer));
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }

  #authenticate(attempt, token) {
    this.#send(attempt, { type: "AUTH", token });
    this.#after(attempt, "answer", ANSWER_MS, () => this.#retry());
    this.#after(attempt, "refresh", renewalDelay(token), this.refresh);
  }

  async #subscribe(attempt, id) {
    const room = this.#rooms.get(id);
    if (!room) return;
    const frame = { type: "SUBSCRIBE", room_no: String(id) };
    if (room.getToken) {
      frame.token = await this.#token(room.getToken, id);
      if (this.#rooms.get(id) !== room) return;
      const delay = frame.token ? renewalDelay(frame.token) : 2000 + Math.random() * 3000;
      this.#after(attempt, id, delay, () => this.#subscribe(attempt, id));
      if (!frame.token) return;
    }
    this.#send(attempt, frame);
  }

  /** A page cannot see WebSocket pings, so it asks. Any frame counts as the answer. */
  #ping(attempt) {
    this.#send(attempt, { type: "PING" });
    this.#after(attempt, "silence", ANSWER_MS, () => this.#retry());
  }

  #receive(attempt, frame) {
    this.#after(attempt, "silence", QUIET_MS, () => this.#ping(attempt));
    const id = frame.room_no == null ? undefined : BigInt(frame.room_no);
    if (frame.type === "READY") {
      clearTimeout(attempt.timers.get("answer"));
      if (attempt.readyAt) return;
      attempt.readyAt = Date.now();
      for (const room of this.#rooms.keys()) this.#subscribe(attempt, room);
      this.#setStatus("ready");
    } else if (frame.type === "READ") {
      this.#raise(id, frame);
    } else if (frame.type === "SNAPSHOT") {
      for (const read of frame.reads) this.#raise(id, read);
    } else if (frame.type === "ERROR" && frame.code === "TOKEN_EXPIRED") {
      this.#after(attempt, id, 1000, () => this.#subscribe(attempt, id));
    } else if (frame.type === "ERROR") {
      this.#rooms.delete(id);
      this.#emit("error", { code: frame.code, message: frame.message, room: id });
    }
  }

  #raise(room, { public_uuid: reader, message_no }) {
    const markers = this.#rooms.get(room)?.markers;
    const messageNo = BigInt(message_no);
    if (!markers || markers.get(reader) >= messageNo) return;
    markers.set(reader, messageNo);
    this.#emit("read", { room, reader, messageNo });
  }

  async #token(getToken, room) {
    try {
      return await getToken();
    } catch (error) {
      this.#emit("error", { code: "NO_TOKEN", message: String(error), room });
    }
  }

  #send(attempt, frame) {
    if (attempt === this.#attempt) attempt.socket.send(JSON.stringify(frame));
  }

  #after(attempt, name, ms, action) {
    if (attempt !== this.#attempt) return;
    clearTimeout(attempt.timers.get(name));
    attempt.timers.set(name, setTimeout(action, Math.min(ms, LONGEST_TIMER_MS)));
  }

  #setStatus(status, code) {
    this.status = status;
    this.#emit("status", { status, code });
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

function toId(value) {
  if (typeof value === "number" && !Number.isSafeInteger(value)) {
    throw new RangeError(`${value} may have lost digits: pass it as a string or a BigInt`);
  }
  return BigInt(value);
}

/** Most of the token's remaining life. If this device's clock is wrong, most of its whole life. */
function renewalDelay(token) {
  try {
    const claims = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    const { exp, iat = -Infinity } = JSON.parse(atob(claims));
    const now = Date.now() / 1000;
    const seconds = now > iat && now < exp ? exp - now : exp - iat;
    if (Number.isFinite(seconds)) return Math.max(500, seconds * (600 + Math.random() * 200));
  } catch {
    // The gateway judges the token. This is only about when to fetch the next one.
  }
  return 60_000;
}
