// One session on the screen. All of it is drawn from the event stream, so a reload shows what was there before.

import { api, attempt, button, copyButton, el, iconButton, request, t } from "./base.js";
import { actionCard, planCard, questionCard } from "./cards.js";
import { fileView, picturesOf, splitAttachments, withAttachments } from "./files.js";
import { render } from "./markdown.js";

// A reply's actions get cards of their own, so their inline form is left out of its prose.
const bracketAction = /\[(?:MEMORY (?:SET|GET|DEL|LIST|SEARCH)|SKILL LOAD)\b(?:[^[\]\n]|\[[^[\]\n]*\])*\]/g;
const isProse = ({ label }) => !/^(run|tool)\b/.test(label ?? "");

// A number that JavaScript would round keeps its spelling, so that an approval shows what will run.
const parse = (line) => JSON.parse(line, (_, value, { source } = {}) => (source && typeof value === "number" && source !== String(value) ? JSON.rawJSON(source) : value));

export class Chat {
  log = el("div.log", { role: "log" });
  queued = el("div.queued");
  status = el("p.status", { role: "status" });
  element = el("div.chat", this.log, this.queued, this.status);
  busy = false;
  offline = false;

  #turns = [];
  #cards = new Map(); // actions, questions and plans, by id
  #reply = null; // the one being streamed
  #unpainted = new Set();
  #next = 0;
  #tree = null;
  #staleTree = true;
  #following = null;

  // onchange is called when the id, busy or offline has changed, or the list of sessions may have.
  constructor(id, onchange) {
    Object.assign(this, { id, onchange });
  }

  get #path() {
    return `session/${encodeURIComponent(this.id)}`;
  }

  // An edited history can begin with a reply, which belongs to no turn.
  get #turn() {
    return this.#turns.at(-1) ?? { element: this.log };
  }

  async send(message, { pictures = true } = {}) {
    const waiting = el("div.user", el("p", splitAttachments(message)[0] || "…"));
    this.queued.append(waiting);
    try {
      const images = pictures ? await picturesOf(message) : [];
      const reply = await api("POST", this.id ? this.#path : "session", { message, images, steer: this.busy });
      this.id ??= reply.sessionId;
    } catch (error) {
      waiting.remove();
      throw error;
    }
    this.onchange();
  }

  cancel = () => api("POST", `${this.#path}/cancel`);

  pause() {
    this.#following?.abort();
    this.#following = null;
  }

  // follow reads the stream from where it last stopped, through any loss of the connection, until pause.
  async follow() {
    if (!this.id || this.#following) return;
    const { signal } = (this.#following = new AbortController());
    while (!signal.aborted) {
      try {
        await this.#read(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (error.status >= 400 && error.status <= 500) return this.status.replaceChildren(error.message);
      }
      this.#set({ offline: true });
      await new Promise((resolve) => setTimeout(resolve, 1500));
    }
  }

  async #read(signal) {
    const response = await request("GET", `${this.#path}/stream?merge&startIndex=${this.#next}`, undefined, signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    this.#set({ offline: false });
    for (let rest = "", piece; !(piece = await reader.read()).done; ) {
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop();
      for (const { type, data, meta } of lines.map(parse)) {
        this.#next = meta.index + 1;
        this.#handlers[type]?.(data, meta);
      }
      if (this.#staleTree) await this.#loadTree();
      if (this.#turns.length) this.#showBranch();
    }
  }

  #set(state) {
    Object.assign(this, state);
    this.element.classList.toggle("busy", this.busy);
    this.onchange();
  }

  #add(element) {
    (this.#turn.ended ? this.log : this.#turn.element).append(element);
    return element;
  }

  #handlers = {
    "turn.started": (_, { head }) => {
      if (this.#turns.some(({ start }) => start === head)) this.#staleTree = true;
      this.#reply = null;
      this.#turns.push({ start: head, element: this.log.appendChild(el("article.turn")) });
      this.#set({ busy: true });
    },
    "message.received": (data, meta) => this.#received(data, meta),
    "step.started": () => {
      this.#reply = null;
      this.status.replaceChildren(t("Thinking"));
    },
    "reasoning.appended": ({ reasoningDelta }) => {
      const reply = (this.#reply ??= {});
      reply.reasoning ??= this.#add(el("details.reasoning", el("summary", t("Reasoning")), el("p")));
      reply.reasoning.lastChild.append(reasoningDelta);
    },
    "message.appended": ({ messageDelta }) => this.#write((this.#reply?.text ?? "") + messageDelta),
    "message.completed": ({ message = "", finishReason }) => {
      const acts = finishReason === "tool-calls";
      this.#write(acts ? message.replace(bracketAction, "") : message, acts ? isProse : undefined);
      if (acts) this.#reply = null;
    },
    "step.failed": () => [this.#reply?.prose, this.#reply?.reasoning].forEach((part) => part?.remove()),
    "actions.requested": ({ actions }) => actions.forEach((action) => this.#addCard(action.callId, actionCard(action))),
    "action.result": ({ status, result }) => this.#cards.get(result.callId)?.finish(status, result),
    "input.requested": ({ requests }) => {
      const respond = (answer) => api("POST", this.#path, { inputResponses: [answer] });
      for (const question of requests) this.#addCard(question.requestId, questionCard(question, respond));
      this.onchange();
    },
    "input.resolved": ({ answer }) => {
      this.#cards.get(answer.requestId)?.settle(answer);
      this.onchange();
    },
    "plan.updated": ({ plan }) => {
      this.#cards.get(plan.id)?.element.remove();
      this.#addCard(plan.id, { element: planCard(plan, (text) => this.send(text)) });
    },
    "compaction.requested": () => this.status.replaceChildren(t("Summarising")),
    "compaction.completed": () => this.#add(el("p.notice", t("Earlier messages were summarised for the model."))),
    notice: ({ message }) => this.#add(el("p.notice", message)),
    notification: ({ message = "" }, { at }) =>
      this.#add(el("section.notification", el("time", new Date(at).toLocaleString()), render(el("div.prose"), message))),
    "turn.completed": (data) => this.#completed(data),
    "turn.failed": (data) => this.#failed(data),
    "session.waiting": () => {
      if (this.#turn.failed) this.queued.replaceChildren(); // a stop or a crash may have dropped them
      this.#set({ busy: false });
    },
    "history.changed": () => (this.#staleTree = true),
    "session.started": () => (this.#staleTree = true), // the terminal may have changed the branch
  };

  #addCard(id, card) {
    this.#cards.set(id, card);
    this.#add(card.element);
    this.status.replaceChildren();
  }

  // Painting waits for the next frame, so that a fast model costs no more than a slow one.
  #write(text, wanted) {
    const reply = Object.assign((this.#reply ??= {}), { text, wanted });
    reply.prose ??= this.#add(el("div.prose"));
    this.status.replaceChildren();
    if (!this.#unpainted.size) requestAnimationFrame(() => this.#paint());
    this.#unpainted.add(reply);
  }

  #paint() {
    const replies = [...this.#unpainted];
    this.#unpainted.clear();
    for (const { prose, text, wanted } of replies) render(prose, text, wanted);
  }

  #received({ message = "", source }, { head }) {
    const turn = this.#turn;
    if (source) {
      this.#add(el("details.action", el("summary", el("b", source), el("span", message.slice(0, 200))), el("pre", message)));
      turn.node ??= head;
      return;
    }
    const [text, paths] = splitAttachments(message);
    const bubble = this.#add(el("div.user", paths.length > 0 && el("div.files", paths.map(fileView)), text && el("p", text)));
    this.queued.firstChild?.remove();
    if (turn.node) return; // it steers the turn
    Object.assign(turn, { node: head, message, branches: el("span.branches") });
    const edit = iconButton("edit", t("Edit, as a new branch"), () => this.#edit(turn, bubble));
    bubble.append(el("div.tools.when-idle", turn.branches, copyButton(() => text), edit));
  }

  #edit(turn, bubble) {
    const [value, paths] = splitAttachments(turn.message);
    const close = () => form.replaceWith(bubble);
    const submit = () => this.#branch(turn, withAttachments(input.value, paths)).then(close);
    const input = el("textarea", { value, ariaLabel: t("Message"), rows: 3 });
    const form = el("div.editing", input, button(t("Cancel"), close, "outline"), button(t("Send"), submit, "primary"));
    input.onkeydown = attempt((event) => (event.key === "Escape" ? close() : sends(event) && submit()));
    bubble.replaceWith(form);
    input.focus();
  }

  async #branch(turn, message, options) {
    if (!message) return;
    await api("POST", `${this.#path}/fork`, { messageId: turn.start });
    await this.send(message, options);
  }

  #completed({ message = "", usage, durationMs }) {
    this.#write(message); // a hook or a tool may have given another answer than the one streamed
    const tokens = usage?.inputTokens + usage?.outputTokens;
    const cost = [durationMs && t("%s s", (durationMs / 1000).toFixed(1)), tokens && t("%s tokens", tokens.toLocaleString())];
    this.#end(copyButton(() => message), el("span", cost.filter(Boolean).join(" · ")));
  }

  #failed({ code, message }) {
    const turn = Object.assign(this.#turn, { failed: true });
    if (!turn.node) this.queued.firstChild?.remove(); // a hook refused the message
    this.#add(code === "cancelled" ? el("p.notice", t("Stopped.")) : el("p.error", message));
    if (code === "images_refused" && turn.message) {
      this.#add(button(t("Send without showing the pictures"), () => this.#branch(turn, turn.message, { pictures: false }), "outline"));
    }
    this.#end();
  }

  #end(copy, cost) {
    const turn = this.#turn;
    const retry = turn.message && iconButton("retry", t("Ask again, as a new branch"), () => this.#branch(turn, turn.message));
    retry?.classList.add("when-idle");
    this.#add(el("div.tools", copy, retry, cost));
    for (const action of turn.element.querySelectorAll(".running")) action.classList.remove("running");
    this.status.replaceChildren();
    [turn.ended, this.#reply] = [true, null];
  }

  async #loadTree() {
    const { head, nodes } = await api("GET", `${this.#path}/tree`);
    const parents = new Map(nodes.map(({ id, parent }) => [id, parent]));
    const path = new Set();
    for (let id = head; id && !path.has(id); id = parents.get(id)) path.add(id);
    [this.#tree, this.#staleTree] = [{ head, path, newest: nodes.at(-1)?.id ?? 0 }, false];
  }

  // The stream holds the turns of every branch. Those are shown that lead to the head, or came after the tree was read.
  #showBranch() {
    const { head, path, newest } = this.#tree;
    const turns = this.#turns.filter(({ node }) => node);
    for (const siblings of Map.groupBy(turns, ({ start }) => start).values()) {
      for (const turn of siblings) {
        const refused = turn.failed && turn.start === head && turn === this.#turn; // not in the history, but to be seen
        turn.element.hidden = turn.node <= newest && !path.has(turn.node) && !refused;
        if (siblings.length > (turn.among ?? 1)) turn.branches?.replaceChildren(...this.#switches(siblings, siblings.indexOf(turn)));
        turn.among = siblings.length;
      }
    }
  }

  #switches(siblings, at) {
    const arrow = (name, label, to) =>
      Object.assign(iconButton(name, label, () => api("POST", `${this.#path}/switch`, { messageId: to.node })), { disabled: !to });
    return [arrow("left", t("Previous branch"), siblings[at - 1]), `${at + 1}/${siblings.length}`, arrow("right", t("Next branch"), siblings[at + 1])];
  }
}

// sends reports whether a key press means "send", and if so keeps it from the text.
export function sends(event) {
  const yes = event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229 && !matchMedia("(pointer: coarse)").matches;
  if (yes) event.preventDefault();
  return yes;
}
