// The Markdown that models write, built straight into elements. HTML in it stays text.

import { copyButton, el, visible } from "./base.js";
import { fileLink, fileView } from "./files.js";

const fence = /^( *)(`{3,}|~{3,}) *([^`]*)$/;
const heading = /^ {0,3}(#{1,6}) +(.*)/;
const rule = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const quote = /^ {0,3}> ?/;
const item = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const divider = /^(?=.*\|)(?=.*-)[ |:-]+$/;
const maxDepth = 12;

// Spans are bounded in length, so that a mark that is never closed does not cost the rest of the text.
const span = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,1000}?)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>[^[\]\n]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]*\)){1,2000})(?: "[^"]*")?\)/,
    /(?<bare>https?:\/\/[^\s<>]{0,2000}[\w/=#])/,
    /\*\*(?<strong>\S.{0,1000}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,1000}?)~~/,
    /(?<![\w*])(?<mark>[*_])(?![\s*_])(?<em>.{1,500}?)(?<!\s)\k<mark>(?!\w)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

function inline(text, depth) {
  const nodes = [];
  let from = 0;
  for (const match of depth > maxDepth ? [] : text.matchAll(span)) {
    nodes.push(text.slice(from, match.index), spanOf(match.groups, depth + 1));
    from = match.index + match[0].length;
  }
  return [...nodes, text.slice(from)];
}

function spanOf({ escaped, code, image, label, target, bare, strong, del, em }, depth) {
  if (escaped) return escaped;
  if (code) return el("code", code);
  if (bare) return link(bare, bare);
  if (target) return link(target, label ? inline(label, maxDepth + 1) : target, image);
  return el(strong ? "strong" : del ? "del" : "em", inline(strong ?? del ?? em, depth));
}

// A remote picture becomes a link: fetching it would tell its server whatever the model put in the address.
function link(target, label, isImage) {
  if (/^(https?:\/\/|mailto:)/i.test(target)) return el("a", { href: target, title: target, target: "_blank", rel: "noreferrer" }, label);
  if (/^([a-z][\w+.-]*:|\/\/|#)/i.test(target)) return el("span", label);
  return isImage ? fileView(target) : fileLink(target, label);
}

export const codeBlock = (code, label) =>
  el(code.length < 80 && !code.includes("\n") ? "div.code.short" : "div.code", el("span", label), el("pre", visible(code)), copyButton(() => code));

// Each reader returns where the block at lines[at] ends and how to build it, or nothing if it is not of its kind.
const readers = [readFence, readHeading, readQuote, readList, readTable];

function endOf(lines, at, goesOn) {
  while (++at < lines.length && goesOn(lines[at], at));
  return at;
}

function readFence(lines, at) {
  const [, indent, marks, label] = lines[at].match(fence) ?? [];
  if (!marks) return;
  const end = endOf(lines, at, (line) => !(line.trim().startsWith(marks) && /^(`+|~+)$/.test(line.trim())));
  const code = () => lines.slice(at + 1, end).map((line) => outdent(line, indent.length));
  return { end: end + 1, label, build: () => codeBlock(code().join("\n"), label) };
}

function readHeading(lines, at) {
  const [, marks, text] = lines[at].match(heading) ?? [];
  if (marks) return { end: at + 1, build: (depth) => el(`h${Math.min(marks.length + 1, 6)}`, inline(text, depth)) };
  if (rule.test(lines[at])) return { end: at + 1, build: () => el("hr") };
}

function readQuote(lines, at) {
  if (!quote.test(lines[at])) return;
  const end = endOf(lines, at, (line) => quote.test(line));
  return { end, build: (depth) => el("blockquote", nested(lines.slice(at, end).map((line) => line.replace(quote, "")), depth)) };
}

const indentOf = (line) => line.search(/\S|$/);
const outdent = (line, most) => line.slice(Math.min(indentOf(line), most));

function readList(lines, at) {
  const [, indent, start] = lines[at].match(item) ?? [];
  if (indent === undefined) return;
  const inside = (line) => !line.trim() || indentOf(line) > indent.length + 1;
  const end = endOf(lines, at, (line) => inside(line) || (item.test(line) && !rule.test(line) && !line.match(item)[2] === !start));
  const build = (depth) => {
    const list = start ? el("ol", { start }) : el("ul");
    for (let i = at, next; i < end; i = next) {
      const marker = lines[i].match(item)[0].length;
      next = endOf(lines, i, inside);
      list.append(el("li", nested([lines[i].slice(marker), ...lines.slice(i + 1, next).map((line) => outdent(line, marker))], depth)));
    }
    return list;
  };
  return { end, build };
}

function readTable(lines, at) {
  if (!lines[at].includes("|") || !divider.test(lines[at + 1] ?? "")) return;
  const end = endOf(lines, at, (line) => line.includes("|"));
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());
  const sides = cells(lines[at + 1]).map((cell) => (!cell.endsWith(":") ? "left" : cell.startsWith(":") ? "center" : "right"));
  const row = (line, tag, depth) => el("tr", cells(line).map((cell, i) => el(`${tag}.${sides[i] ?? "left"}`, inline(cell, depth))));
  return { end, build: (depth) => el("table", row(lines[at], "th", depth), lines.slice(at + 2, end).map((line) => row(line, "td", depth))) };
}

function readParagraph(lines, at) {
  const end = endOf(lines, at, (line, i) => line.trim() && !readers.some((read) => read(lines, i)));
  return { end, build: (depth) => el("p", inline(lines.slice(at, end).join("\n"), depth)) };
}

function blocksOf(lines) {
  const blocks = [];
  for (let at = 0; at < lines.length; ) {
    if (!lines[at].trim()) {
      at++;
      continue;
    }
    const block = readers.reduce((found, read) => found ?? read(lines, at), undefined) ?? readParagraph(lines, at);
    blocks.push({ ...block, source: lines.slice(at, block.end).join("\n") });
    at = block.end;
  }
  return blocks;
}

const nested = (lines, depth) => (depth > maxDepth ? lines.join("\n") : blocksOf(lines).map((block) => block.build(depth + 1)));

// render brings an element up to date with a text that may have grown. Blocks that are the same stay as they are.
export function render(target, text, wanted = () => true) {
  const blocks = blocksOf(text.split(/\r?\n/)).filter(wanted);
  const old = [...target.children];
  let same = 0;
  while (same < blocks.length && old[same]?.source === blocks[same].source) same++;
  for (const node of old.slice(same)) node.remove();
  for (const block of blocks.slice(same)) target.append(Object.assign(block.build(0), { source: block.source }));
  return target;
}
