import MarkdownIt from "markdown-it";
import { type ComponentChildren, Fragment, h } from "preact";
import { useMemo } from "preact/hooks";
import { visible } from "../lib/format";
import { Patch, patchStart } from "./Patch";

// Only the parser is used. Its tokens become elements, so no text is ever read as HTML.
const parser = new MarkdownIt({ html: false, breaks: true, linkify: true });
type Token = ReturnType<typeof parser.parse>[number];

/** Links out of the page, or shows plain text if the address is anything but a web page's or a mailbox's. */
export function Outside({ href, children }: { href: string; children?: ComponentChildren }) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return <>{children}</>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function Code({ text }: { text: string }) {
  const lines = visible(text.replace(/\n$/, "")).split("\n");
  return patchStart(lines) === 0 ? <Patch lines={lines} /> : <pre>{lines.join("\n")}</pre>;
}

function leaf(token: Token): ComponentChildren {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? []);
    case "fence":
    case "code_block":
      return <Code text={token.content} />;
    case "code_inline":
      return <code>{visible(token.content)}</code>;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    case "image": // to load it would tell its host what is in its address
      return <Outside href={String(token.attrGet("src"))}>[Image: {visible(token.content) || "untitled"}]</Outside>;
    default:
      return visible(token.content);
  }
}

function branch(opening: Token, children: ComponentChildren[]): ComponentChildren {
  if (opening.hidden) return h(Fragment, null, children);
  if (opening.tag === "a") return <Outside href={String(opening.attrGet("href"))}>{children}</Outside>;
  // The parser's own attributes are a list's start and a cell's alignment.
  return h(opening.tag, { dir: "auto", ...Object.fromEntries(opening.attrs ?? []) }, children);
}

function elements(tokens: Token[]): ComponentChildren[] {
  const open: { token: Token; siblings: ComponentChildren[] }[] = [];
  let children: ComponentChildren[] = [];
  for (const token of tokens) {
    const closed = token.nesting < 0 ? open.pop() : undefined;
    if (closed) {
      closed.siblings.push(branch(closed.token, children));
      children = closed.siblings;
    } else if (token.nesting > 0) {
      open.push({ token, siblings: children });
      children = [];
    } else {
      children.push(leaf(token));
    }
  }
  return children;
}

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{elements(parser.parse(text, {}))}</div>, [text]);
}
