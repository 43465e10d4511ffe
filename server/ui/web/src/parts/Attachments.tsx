import type { Attachment } from "../api/messages";
import { visible } from "../lib/format";
import { Button } from "./basics";
import { Outside } from "./Markdown";

/** SVG is left out, as it can hold scripts and links. */
const pictures = ["image/png", "image/jpeg", "image/gif", "image/webp"];

function size(base64: string): string {
  const bytes = Math.floor((base64.replace(/=+$/, "").length * 3) / 4);
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** The file gets no type, so the browser cannot take it for a page of this origin. */
function save(name: string, base64: string): void {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function Attached({ attachment: { name, url, media_type: type = "", data } }: { attachment: Attachment }) {
  const title = visible(name || type || "attachment");
  if (!data) return <Outside href={url ?? ""}>{name ? title : visible(url?.slice(0, 100) ?? title)}</Outside>;
  if (pictures.includes(type)) return <img src={`data:${type};base64,${data}`} alt={title} />;
  return (
    <Button icon="clip" onClick={() => save(name || "attachment", data)}>
      {title} <small class="muted">{size(data)}</small>
    </Button>
  );
}

/** Shows the pictures that a message holds and offers its other files. What it only links to is never loaded. */
export function Attachments({ attachments }: { attachments: Attachment[] }) {
  if (attachments.length === 0) return null;
  return (
    <div class="row attachments">
      {attachments.map((attachment, i) => (
        <Attached key={i} attachment={attachment} />
      ))}
    </div>
  );
}

const maxBytes = 32 << 20;

/** Reads a file that the user has chosen. */
export function attach(file: File): Promise<Attachment> {
  return new Promise((resolve, reject) => {
    if (file.size > maxBytes) return reject(new Error(`“${file.name}” is too large to attach. The most is 32 MB.`));
    if (file.size === 0) return reject(new Error(`“${file.name}” is empty.`));
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`“${file.name}” could not be read.`));
    reader.onload = () => {
      const url = String(reader.result);
      const data = url.slice(url.lastIndexOf(",") + 1);
      resolve({ name: file.name, media_type: file.type || "application/octet-stream", data });
    };
    reader.readAsDataURL(file);
  });
}

/** Sorts attachments into the two members that a message has for them. */
export function sorted(attachments: Attachment[]): { images?: Attachment[]; files?: Attachment[] } {
  const isPicture = ({ media_type: type = "" }: Attachment) => pictures.includes(type);
  const images = attachments.filter(isPicture).map(({ media_type, data }) => ({ media_type, data }));
  const files = attachments.filter((attachment) => !isPicture(attachment));
  return { ...(images.length > 0 && { images }), ...(files.length > 0 && { files }) };
}
