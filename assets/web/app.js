// The page: the list of sessions, the composer and the keys. The address names the session, as #session=ID.

import { api, attempt, button, el, icon, iconButton, t } from "./base.js";
import { Chat, sends } from "./chat.js";
import { withAttachments } from "./files.js";
import { askForToken, showMemory, showSkills } from "./panels.js";

const inbox = "http+inbox";
const page = document.documentElement;
const addressOf = (id) => `#${new URLSearchParams(id ? { session: id } : {})}`;
let agent, chat, sessions = [], limit = 100;

// The composer

const input = el("textarea.message", { rows: 1, ariaLabel: t("Message"), oninput: () => update() });
const tray = el("div.tray");
const picker = el("input", { type: "file", multiple: true, hidden: true, onchange: attempt(() => upload(picker.files)) });
const stop = iconButton("stop", t("Stop (Esc)"), () => chat.cancel());
const send = iconButton("send", t("Send (Enter)"), submit);
const composer = el("div.composer", tray, iconButton("attach", t("Upload to the workspace"), () => picker.click()), picker, input, stop, send);

async function submit() {
  if (send.disabled) return;
  const [text, chips, target] = [input.value, [...tray.children], chat];
  compose("", []);
  pinned = true;
  try {
    await target.send(withAttachments(text, chips.map((chip) => chip.path)));
  } catch (error) {
    if (target === chat) compose(text + input.value, chips);
    throw error;
  }
}

function compose(text, chips = [...tray.children]) {
  input.value = text;
  tray.replaceChildren(...chips);
  input.focus();
  update();
}

async function upload(files) {
  const uploads = [...files].map(async (file) => {
    const remove = () => {
      chip.remove();
      update();
    };
    const chip = el("span.chip.uploading", icon("file"), file.name, iconButton("close", t("Remove"), remove));
    tray.append(chip);
    update();
    try {
      chip.path = (await api("POST", `file?name=${encodeURIComponent(file.name)}`, file)).path;
      chip.classList.remove("uploading");
    } finally {
      if (!chip.path) chip.remove();
      update();
    }
  });
  picker.value = "";
  await Promise.all(uploads);
}

// The sessions

const list = el("nav", { ariaLabel: t("Sessions") });
const title = el("h1");
let listed = "";

async function refreshList(most = limit) {
  limit = most;
  const reply = await api("GET", `session?limit=${limit}`);
  sessions = reply.sessions.filter(({ id }) => !id.includes("+sub-"));
  const state = JSON.stringify([chat.id, limit, reply.total, sessions.map((s) => [s.id, s.title, s.running, s.asking])]);
  if (state === listed) return; // drawing it again would take the focus away
  listed = state;
  const more = reply.total > limit && button(t("Show more"), () => refreshList(2 * limit));
  list.replaceChildren(el("div", sessions.map(sessionRow), more));
  update();
}

const nameOf = (session) => (session.id === inbox ? t("Inbox") : session.title.replace(/ ?\[attached: .*/, "") || session.id);

function sessionRow(session) {
  const { id, running, asking } = session;
  const remove = async () => {
    if (!confirm(t("Delete “%s”? This cannot be undone.", nameOf(session)))) return;
    await api("DELETE", `session/${encodeURIComponent(id)}`);
    if (id === chat.id) location.hash = "";
    await refreshList();
  };
  const mark = (asking || running) && el(asking ? "i.asking" : "i.running", { title: asking ? t("Waiting for you") : t("Working") });
  const link = el("a", { href: addressOf(id), title: id, ariaCurrent: id === chat.id ? "page" : null }, mark, nameOf(session));
  return el("div.session", link, iconButton("trash", t("Delete"), remove));
}

function route() {
  const address = new URLSearchParams(location.hash.slice(1));
  chat?.pause();
  const opened = new Chat(address.get("session"), () => opened === chat && changed());
  [chat, pinned] = [opened, true];
  content.replaceChildren(chat.element);
  page.classList.remove("drawer");
  input.value = sessionStorage[addressOf(chat.id)] ?? "";
  if (!matchMedia("(pointer: coarse)").matches) input.focus();
  changed();
}

// A replay changes the state once for every turn, so the work is put off until it has settled.
let settling;
function changed() {
  if (location.hash !== addressOf(chat.id) && chat.id) history.replaceState(null, "", addressOf(chat.id));
  // Browsers allow six connections to a server for all tabs together, so an idle tab out of sight gives its up.
  if (document.hidden && !chat.busy) chat.pause();
  else chat.follow();
  clearTimeout(settling);
  settling = setTimeout(() => refreshList().catch(() => {}), 50);
  update();
}

function update() {
  const session = sessions.find(({ id }) => id === chat.id);
  title.textContent = session ? nameOf(session) : "";
  document.title = (sessions.some(({ asking }) => asking) ? "● " : "") + (title.textContent || "satchel");
  page.classList.toggle("fresh", !chat.id);
  offline.hidden = !chat.offline;
  stop.hidden = !chat.busy;
  send.disabled = !(input.value.trim() || tray.children.length) || !!tray.querySelector(".uploading");
  input.placeholder = chat.busy ? t("Steer: add something while it works") : t("Message");
  sessionStorage[addressOf(chat.id)] = input.value.slice(0, 100000);
}

// The page

const offline = el("span.offline", { role: "status" }, t("Reconnecting"));
const content = el("div.content");
const scroller = el("div.scroller", content);
let pinned = true; // it follows the end of the conversation until the reader scrolls up

function followTheEnd() {
  let last = 0;
  scroller.onscroll = () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    [pinned, last] = [atEnd || (pinned && scroller.scrollTop >= last), scroller.scrollTop];
  };
  scroller.onclick = (event) => {
    if (event.target.closest("summary, img")) pinned = false; // what was opened stays where it is
  };
  const observer = new ResizeObserver(() => pinned && (scroller.scrollTop = scroller.scrollHeight));
  [content, scroller].forEach((element) => observer.observe(element));
}

function switchTheme() {
  const dark = page.dataset.theme ? page.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = page.dataset.theme = dark ? "light" : "dark";
}

function onKey(event) {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  const typing = event.target.matches("input, textarea");
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (event.key === "Escape" && chat.busy && (event.target === input || !typing)) return chat.cancel();
  if (event.altKey && event.code === "KeyN") location.hash = "";
  else if (event.altKey && step) location.hash = addressOf((sessions[sessions.findIndex(({ id }) => id === chat.id) + step] ?? chat).id);
  else if (event.key === "/" && !typing) input.focus();
  else return;
  event.preventDefault();
}

function takeFiles(event) {
  const { files } = event.dataTransfer ?? event.clipboardData;
  if (!files.length) return;
  event.preventDefault();
  return upload(files);
}

function layOut() {
  const toggleDrawer = () => page.classList.toggle("drawer");
  const sidebar = el("aside",
    el("header", el("img", { src: "web/icon.svg", alt: "" }), el("b", "satchel"), iconButton("theme", t("Light or dark"), switchTheme)),
    el("a.new", { href: "#", title: "Alt+N", onclick: () => page.classList.remove("drawer") }, icon("plus"), t("New chat")),
    list,
    agent.memory && button([icon("memory"), t("Memory")], showMemory),
    button([icon("skills"), t("Skills")], () => showSkills(agent.skills, (text) => compose(text + input.value))));
  const welcome = el("div.welcome", el("h2", t("What shall we do?")), el("p", t("Ask a question, or drop in a file to work on.")));
  const header = el("header", iconButton("menu", t("Sessions"), toggleDrawer), title, offline, el("span.model", agent.model));
  document.body.append(sidebar, el("div.shade", { onclick: toggleDrawer }), el("main", header, scroller, welcome, composer));
}

// The token is taken out of the address, so that it is not shown, bookmarked or shared with a link to a session.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.token = token;
    history.replaceState(null, "", "#");
  }
  return token;
}

async function start() {
  page.lang = t("en"); // a translation gives its own language tag here
  page.dataset.theme = localStorage.theme ?? "";
  takeToken();
  addEventListener("locked", askForToken, { once: true });
  onhashchange = () => (takeToken() ? location.reload() : chat && route());
  agent = await api("GET", "agent");
  layOut();
  followTheEnd();
  route();
  input.onkeydown = attempt((event) => sends(event) && submit());
  onkeydown = attempt(onKey);
  ondragover = (event) => event.preventDefault();
  ondrop = input.onpaste = attempt(takeFiles);
  document.onvisibilitychange = changed;
  setInterval(changed, 5000);
}

attempt(() => start().catch((error) => error.status === 401 || Promise.reject(error)))();
