// The dialogs: the token, the memory and the skills.

import { api, attempt, button, el, iconButton, t } from "./base.js";

function dialog(title, ...content) {
  const close = iconButton("close", t("Close"), () => box.close());
  const box = el("dialog", { ariaLabel: title, onclose: () => box.remove() }, el("header", el("h2", title), close), ...content);
  document.body.append(box);
  box.showModal();
  box.querySelector("input")?.focus();
  return box;
}

const field = (label, properties) => el("input", { placeholder: label, ariaLabel: label, ...properties });

function form(submit, ...content) {
  const onsubmit = attempt((event) => {
    event.preventDefault();
    return submit();
  });
  return el("form", { onsubmit }, ...content);
}

export function askForToken() {
  const token = field(t("Token"), { type: "password", required: true, pattern: "[ -~]+" });
  const unlock = () => {
    localStorage.token = token.value.trim();
    location.reload();
  };
  dialog(t("This agent is locked"),
    el("p", t("Open the link that satchel serve printed, or enter its token: SATCHEL_TOKEN, or what is in .satchel/token.")),
    form(unlock, token, el("button.primary", t("Unlock"))));
}

export async function showMemory() {
  const list = el("div.rows");
  const search = field(t("Search"), { type: "search", oninput: attempt(() => load()) });
  const key = field(t("Key"), { required: true });
  const value = el("textarea", { placeholder: t("Value"), ariaLabel: t("Value"), rows: 1 });
  const edit = (memo) => {
    [key.value, value.value] = [memo.key, memo.value];
    value.focus();
  };
  const forget = async (memo) => {
    if (confirm(t("Forget %s?", memo.key))) await api("DELETE", `memory?key=${encodeURIComponent(memo.key)}`).then(load);
  };
  const row = (memo) =>
    el("div", el("div", el("b", memo.key), el("p", memo.value)), iconButton("edit", t("Edit"), () => edit(memo)), iconButton("trash", t("Forget"), () => forget(memo)));
  async function load() {
    const words = search.value;
    const { memos, total } = await api("GET", `memory?q=${encodeURIComponent(words)}`);
    if (words === search.value) list.replaceChildren(...memos.map(row), el("p.notice", t("%s of %s shown", memos.length, total)));
  }
  const save = async () => {
    await api("PUT", "memory", { key: key.value, value: value.value });
    key.value = value.value = "";
    await load();
  };
  await load();
  dialog(t("Memory"), search, list, form(save, key, value, el("button.primary", t("Remember"))));
}

export function showSkills(skills, use) {
  const choose = (name) => {
    box.close();
    use(t("Use the %s skill: ", name));
  };
  const row = ({ name, description }) => el("div", el("div", el("b", name), el("p", description)), button(t("Use"), () => choose(name), "outline"));
  const box = dialog(t("Skills"), el("div.rows", skills.map(row)), !skills.length && el("p", t("No skills. Add one as skills/NAME/SKILL.md.")));
}
