// Files of the workspace: showing them, saving them, and attaching them to a message.

import { button, el, icon, request, t } from "./base.js";

const isPicture = (path) => /\.(png|jpe?g|gif|webp)$/i.test(path);
const fetchFile = async (path) => (await request("GET", `file?path=${encodeURIComponent(path)}`)).blob();

const dataURL = (blob) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(blob);
  });

async function save(path) {
  const href = URL.createObjectURL(await fetchFile(path));
  el("a", { href, download: path.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export const fileLink = (path, label) => Object.assign(button(label, () => save(path), "link"), { title: t("Download %s", path) });

// A picture is shown from a data: URL. In an <img> an SVG runs nothing, and opened by itself it is not of our origin.
export function fileView(path) {
  const view = el("span.file", fileLink(path, [icon("file"), path]));
  const isSVG = /\.svg$/i.test(path);
  if (isSVG || isPicture(path)) {
    const image = el("img", { alt: path, onload: () => view.prepend(image), onclick: () => view.classList.toggle("large") });
    fetchFile(path)
      .then(async (blob) => (image.src = await dataURL(new Blob([blob], { type: isSVG ? "image/svg+xml" : "image/png" }))))
      .catch(() => view.classList.add("gone"));
  }
  return view;
}

// A message names its attachments in lines of their own, which is how the model learns where they are.
const attachment = /^\[attached: (.+)\]$/gm;
export const withAttachments = (text, paths) => [text, paths.map((path) => `[attached: ${path}]`).join("\n")].join("\n\n").trim();
export const splitAttachments = (message) => [message.replace(attachment, "").trim(), [...message.matchAll(attachment)].map((m) => m[1])];

// picturesOf returns a message's pictures for the model. A photo is scaled down, since it is sent again with every request.
export async function picturesOf(message) {
  const longestSide = 1568;
  const pictures = [];
  for (const path of splitAttachments(message)[1].filter(isPicture)) {
    const bitmap = await createImageBitmap(await fetchFile(path)).catch(() => null);
    if (!bitmap) continue; // it is only named like one
    const scale = Math.min(1, longestSide / Math.max(bitmap.width, bitmap.height));
    const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
    canvas.getContext("2d").drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    const blob = await canvas.convertToBlob({ type: /\.jpe?g$/i.test(path) ? "image/jpeg" : "image/png" });
    pictures.push({ data: (await dataURL(blob)).split(",")[1] });
  }
  return pictures;
}
