// Markdown from a model. Elements are made from the parser's tokens, so no text can become markup.

import { h, html, MarkdownIt, useMemo } from "../vendor/vendor.js";
import { Code } from "./highlight.js";
import { visible } from "./visible.js";

const parser = new MarkdownIt({ html: false, breaks: true });
// Otherwise a file's name such as setup.py would be a link to a host.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

/** @typedef {ReturnType<typeof parser.parse>[number]} Token */

const PLAIN_TAGS = new Set(["p", "ul", "li", "blockquote", "strong", "em", "s", "thead", "tbody", "tr", "th", "td"]);

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(() => html`<div class="markdown">${build(parse(text))}</div>`, [text]);
}

/** @param {string} text */
function parse(text) {
  // The patterns that find bare addresses are slow to compile, and most replies have none.
  return parser.set({ linkify: text.includes("://") }).parse(text, {});
}

/**
 * @param {Token[]} tokens A flat list, in which tokens open and close elements.
 * @returns {Children[]}
 */
function build(tokens) {
  /** @type {{token?: Token, children: Children[]}[]} */
  const open = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ token, children: [] });
      continue;
    }
    const closed = token.nesting === -1 ? open.pop() : undefined;
    open.at(-1)?.children.push(closed?.token ? element(closed.token, closed.children) : leaf(token));
  }
  return open[0].children;
}

/**
 * @param {Token} token
 * @param {Children[]} children
 * @returns {Children}
 */
function element(token, children) {
  if (token.hidden) return children;
  if (PLAIN_TAGS.has(token.tag)) return h(token.tag, null, children);
  switch (token.type) {
    case "ordered_list_open":
      return html`<ol start=${Number(token.attrGet("start") ?? 1)}>${children}</ol>`;
    // A reply's headings are not part of the page's own outline.
    case "heading_open":
      return html`<p class="markdown-${token.tag}"><strong>${children}</strong></p>`;
    case "table_open":
      return html`<div class="markdown-table" tabindex="0"><table class="table">${children}</table></div>`;
    case "link_open":
      return link(String(token.attrGet("href")), children);
    default:
      return children;
  }
}

/**
 * @param {Token} token
 * @returns {Children}
 */
function leaf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children ?? []);
    case "fence":
    case "code_block":
      return html`<${Code} text=${token.content.replace(/\n$/, "")} language=${token.info.trim().split(/\s/)[0]} />`;
    case "code_inline":
      return html`<code>${visible(token.content)}</code>`;
    case "softbreak":
    case "hardbreak":
      return html`<br />`;
    case "hr":
      return html`<hr />`;
    // Loading an image would send its address, and whatever a model has put in it, to another host.
    case "image":
      return html`<span class="muted">[image: ${token.content || "no description"}]</span>`;
    default:
      return token.content;
  }
}

/**
 * Only a full web address is a link.
 * @param {string} address
 * @param {Children[]} children
 */
function link(address, children) {
  if (!/^https?:\/\//i.test(address)) return children;
  const label = children.length > 0 ? children : address;
  return html`<a href=${address} title=${address} target="_blank" rel="noopener noreferrer">${label}</a>`;
}
