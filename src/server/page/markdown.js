// The Markdown that models write, built as elements. HTML in it stays text, and no picture is fetched.

import { make } from "./dom.js";

// Each span is bounded, so that a line full of openers takes linear time.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]#|~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /\*\*(?<strong>\S.{0,500}?)\*\*(?!\*)/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_](?:.{0,500}?\S)?)\k<mark>(?![\w*])/,
    /~~(?<del>.{1,500}?)~~/,
    /!?\[(?<label>[^\]]{1,500})\]\((?<address>https?:\/\/[^\s)]{1,2000})\)/,
  ].map((part) => part.source).join("|"),
  "g",
);
const FENCE = /^\s*(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6}) (.*)/;
const RULE = /^\s*([-*_])\1{2,}\s*$/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const QUOTE = /^ *> ?/;
const TABLE_RULE = /^[\s|:]*-[\s|:-]*$/;
const DEEPEST = 12;

/** @type {(text: string) => (Node | string)[]} */
function spans(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    const { escaped, code, label, address, ...styled } = match.groups;
    const tag = ["strong", "em", "del"].find((name) => styled[name]);
    nodes.push(text.slice(end, match.index));
    if (tag) nodes.push(make(tag, {}, ...spans(styled[tag])));
    else if (label) nodes.push(make("a", { href: address, target: "_blank", rel: "noreferrer" }, label));
    else nodes.push(escaped ?? make("code", {}, code));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

/** Removes the leading lines for which `belongs` holds, and returns them. */
function takeWhile(lines, belongs) {
  const end = lines.findIndex((line) => !belongs(line));
  return lines.splice(0, end < 0 ? lines.length : end);
}

function codeBlock(lines) {
  const fence = lines.shift().match(FENCE)[1];
  const code = takeWhile(lines, (line) => !line.trim().startsWith(fence)).join("\n");
  lines.shift();
  const copy = make("button", { class: "small", onclick: () => navigator.clipboard.writeText(code) }, "Copy");
  return make("div", { class: "code" }, make("pre", {}, make("code", {}, code)), navigator.clipboard && copy);
}

function list(lines, depth) {
  const [, indent, bullet] = lines[0].match(ITEM);
  const isNumbered = (mark) => mark.length > 1;
  const node = isNumbered(bullet) ? make("ol", { start: parseInt(bullet) }) : make("ul");
  for (let item; (item = lines[0]?.match(ITEM))?.[1] === indent && isNumbered(item[2]) === isNumbered(bullet); ) {
    const first = lines.shift().slice(item[0].length);
    const rest = takeWhile(lines, (line) => !line.trim() || line.startsWith(`${indent} `));
    const margin = new RegExp(`^ {0,${item[0].length}}`);
    node.append(make("li", {}, ...blocks([first, ...rest.map((line) => line.replace(margin, ""))], depth + 1)));
  }
  return node;
}

function table(lines) {
  const [head, , ...rows] = takeWhile(lines, (line) => line.includes("|"));
  const row = (line, tag) => {
    const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    return make("tr", {}, ...cells.map((cell) => make(tag, {}, ...spans(cell.trim()))));
  };
  return make("table", {}, row(head, "th"), ...rows.map((line) => row(line, "td")));
}

/** Takes one block off the front of `lines`, whose first is not blank. */
function block(lines, depth) {
  const [line, next = ""] = lines;
  if (FENCE.test(line)) return codeBlock(lines);
  if (RULE.test(line)) return lines.shift() && make("hr");
  if (HEADING.test(line)) {
    const [, marks, title] = lines.shift().match(HEADING);
    return make(`h${Math.min(marks.length + 2, 6)}`, {}, ...spans(title));
  }
  if (ITEM.test(line) && depth < DEEPEST) return list(lines, depth);
  if (QUOTE.test(line) && depth < DEEPEST) {
    const quoted = takeWhile(lines, (each) => QUOTE.test(each)).map((each) => each.replace(QUOTE, ""));
    return make("blockquote", {}, ...blocks(quoted, depth + 1));
  }
  if (line.includes("|") && next.includes("|") && TABLE_RULE.test(next)) return table(lines);
  const goesOn = (each) => each.trim() && ![FENCE, RULE, HEADING, ITEM, QUOTE].some((start) => start.test(each)) && !each.startsWith("|");
  return make("p", {}, ...spans([lines.shift(), ...takeWhile(lines, goesOn)].join("\n")));
}

function blocks(lines, depth) {
  const nodes = [];
  while (lines.length > 0) {
    if (lines[0].trim()) nodes.push(block(lines, depth));
    else lines.shift();
  }
  return nodes;
}

/** @type {(text: string) => Node[]} */
export const renderMarkdown = (text) => blocks(text.split(/\r?\n/), 0);
