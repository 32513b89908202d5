// The things in a conversation that are not prose: actions, questions and plans.

import { attempt, button, el, t, visible } from "./base.js";
import { fileView } from "./files.js";
import { codeBlock } from "./markdown.js";

const spell = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const argumentsOf = (input) => Object.entries(input ?? {}).map(([name, value]) => codeBlock(spell(value), visible(name)));

export function actionCard({ toolName, label, input }) {
  const name = label ?? (toolName === "run" ? t("Python") : toolName);
  const glimpse = Object.values(input ?? {}).map(spell).join(" ").replace(/\s+/g, " ").slice(0, 200);
  const details = el("details.action.running", el("summary", el("b", name), el("span", visible(glimpse))), argumentsOf(input));
  const finish = (status, { output, hint, files = [] }) => {
    details.className = `action ${status}`;
    if (status !== "completed") details.firstChild.append(el("i", status === "failed" ? t("failed") : t("not run")));
    if (output) details.append(codeBlock(output, t("result")));
    if (files.length) details.after(el("div.files", files.slice(0, 24).map(fileView)));
    if (hint) details.after(el("p.notice", hint));
  };
  return { element: details, finish };
}

// An approval shows every argument whole. No button takes the focus, so that typing can never approve.
export function questionCard({ requestId, prompt, action, options = [] }, respond) {
  const deny = options.find(({ id }) => id === "deny");
  const hint = deny ? t("Or say why not") : t("Your answer");
  const text = el("input", { placeholder: hint, ariaLabel: hint, hidden: options.length > 0 && !deny });
  const answer = (optionId) => respond({ requestId, optionId, text: text.value });
  const choices = options.map(({ id, label }) => button(label, () => answer(id), id === "approve" ? "primary" : "outline"));
  // One question can appear just where the last was, under the second half of a double click.
  for (const choice of choices) choice.disabled = true;
  setTimeout(() => choices.forEach((choice) => (choice.disabled = false)), 500);
  const onsubmit = attempt((event) => {
    event.preventDefault();
    if (text.value.trim() || !options.length) return answer(deny?.id);
  });
  const form = el("form", { onsubmit }, choices, text, !options.length && el("button.primary", t("Answer")));
  const element = el("section.question", el("p", visible(prompt)), argumentsOf(action?.input), form);
  const settle = ({ optionId, text }) => {
    const said = [options.find(({ id }) => id === optionId)?.label, text].filter(Boolean).join(": ");
    const summary = el("summary", el("span", visible(prompt)), el("b", said || t("not answered")));
    element.replaceWith(el("details.action.answered", summary, argumentsOf(action?.input)));
  };
  return { element, settle };
}

export function planCard(plan, say) {
  const states = {
    pending: t("pending"), approved: t("approved"), running: t("running"),
    executed: t("done"), failed: t("failed"), rejected: t("rejected"),
  };
  const step = ({ action, status, tool_name, tool_args, result }) =>
    el(`details.action.${status}`, el("summary", el("b", action), el("span", tool_name), el("i", states[status])),
      argumentsOf(tool_args), result && codeBlock(result, t("result")));
  const waits = plan.status !== "cancelled" && plan.steps.some(({ status }) => status === "pending");
  return el("section.plan", el("h3", t("Plan: %s", plan.title)), plan.summary && el("p", plan.summary), plan.steps.map(step),
    waits && button(t("Decide the pending steps"), () => say(t("Submit plan %s.", plan.id)), "outline.when-idle"));
}
