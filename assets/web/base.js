// What every part of the page uses: elements, translations and requests.
// Nothing here or elsewhere parses HTML, so text from a model or a file can only ever be text.

const catalog = (await fetch("web/strings.json").then((r) => r.json())) ?? {};

// t translates, and fills in each %s, or %[2]s for the second value.
export function t(text, ...values) {
  let next = 0;
  const format = Object.hasOwn(catalog, text) ? catalog[text] : text;
  return format.replace(/%%|%(?:\[(\d)\])?s/g, (verb, n) => (verb === "%%" ? "%" : values[n ? n - 1 : next++]));
}

// el("p.note", {title: "x"}, "text", child) makes an element. The properties are optional.
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter(Boolean));
  return node;
}

const icons = {
  attach: "M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 5 5l-8 8a1.7 1.7 0 0 1-2.5-2.5L15 7",
  check: "M5 13l4 4L19 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  edit: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  left: "M14 6l-6 6 6 6",
  memory: "M6 3h12v18l-6-4-6 4z",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  retry: "M20 12a8 8 0 1 1-2.5-5.8L20 9M20 4v5h-5",
  right: "M10 6l6 6-6 6",
  send: "M12 19V5M6 11l6-6 6 6",
  skills: "M13 3L5 14h6l-1 7 8-11h-6z",
  stop: "M7 7h10v10H7z",
  theme: "M20 14a8 8 0 1 1-10-10 7 7 0 0 0 10 10z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = true;
  path.setAttribute("d", icons[name]);
  svg.append(path);
  return svg;
}

// attempt returns an event handler whose failure is shown.
export const attempt = (f) => async (event) => {
  try {
    await f(event);
  } catch (error) {
    const toast = el("div.toast", { role: "alert" }, error.message);
    (document.querySelector("dialog[open]") ?? document.body).append(toast);
    setTimeout(() => toast.remove(), 6000);
  }
};

export const button = (label, onclick, style = "plain") => el(`button.${style}`, { type: "button", onclick: attempt(onclick) }, label);

export const iconButton = (name, label, onclick) =>
  Object.assign(button(icon(name), onclick, `icon.${name}`), { title: label, ariaLabel: label });

export function copyButton(text) {
  const copy = iconButton("copy", t("Copy"), async () => {
    await navigator.clipboard.writeText(text());
    copy.replaceChildren(icon("check"));
    setTimeout(() => copy.replaceChildren(icon("copy")), 1200);
  });
  copy.hidden = !navigator.clipboard; // browsers keep it from pages without TLS, except on localhost
  return copy;
}

// visible spells out the characters that could make code read as other code.
export const visible = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

// request sends the token in a header and never in a cookie, which other sites could make the browser send.
export async function request(method, path, body, signal) {
  const headers = { Authorization: `Bearer ${localStorage.token ?? ""}` };
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: body instanceof Blob ? body : JSON.stringify(body) });
  if (response.status === 401) dispatchEvent(new Event("locked"));
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw Object.assign(new Error(failure.error?.message ?? response.statusText), { status: response.status });
}

export const api = async (method, path, body) => (await request(method, path, body)).json();
