import { useRef } from "preact/hooks";
import type { Attachment } from "../../api/messages";
import { say, steering, type Target } from "../../api/verbs";
import { Form } from "../../forms/Form";
import { visible } from "../../lib/format";
import { keep, kept, useKept } from "../../lib/kept";
import { useAction } from "../../lib/load";
import { attach, sorted } from "../../parts/Attachments";
import { Button } from "../../parts/basics";
import { ErrorNotice } from "../../parts/states";
import { isAtRest, type ThreadView } from "./context";
import { StopButton } from "./Trouble";

export function Composer({ view, target, field }: { view: ThreadView; target: Target; field: string }) {
  const { head, graph, busy, active } = view;
  const steers = busy && graph?.topology.topics?.some(({ name }) => name === steering) === true;
  const textKey = ["draft", "message", target.thread];
  const filesKey = [...textKey, "files"];
  const [text = "", setText] = useKept<string>(textKey);
  const [files = [], setFiles] = useKept<Attachment[]>(filesKey);
  const chooser = useRef<HTMLInputElement>(null);
  const [sending, reading] = [useAction(), useAction()];
  const filesNow = () => kept<Attachment[]>(filesKey) ?? [];

  async function send() {
    await say(target, field, { text, ...sorted(files) }, steers);
    // Only what was sent leaves the box, as more may have been typed meanwhile.
    const now = kept<string>(textKey) ?? "";
    keep(textKey, now.startsWith(text) ? now.slice(text.length).trimStart() : now);
    setFiles(filesNow().filter((file) => !files.includes(file)));
  }
  async function addFiles(input: HTMLInputElement) {
    const chosen = [...(input.files ?? [])];
    input.value = "";
    const read = await Promise.all(chosen.map(attach));
    setFiles([...filesNow(), ...read]);
  }

  const blank = text.trim() === "" && files.length === 0;
  return (
    <Form class="composer" onEnter onSubmit={() => sending.run(send)}>
      <ErrorNotice error={sending.error ?? reading.error} />
      {!blank && !busy && !isAtRest(head) && (
        <small class="muted">A new message gives up the unfinished step and its open questions.</small>
      )}
      {files.length > 0 && (
        <div class="row attachments">
          {files.map((file, i) => (
            <Button key={i} icon="close" label={`Remove ${file.name}`} onClick={() => setFiles(files.toSpliced(i, 1))}>
              {visible(file.name ?? "")}
            </Button>
          ))}
        </div>
      )}
      <div class="row line">
        <input
          ref={chooser}
          type="file"
          multiple
          hidden
          onChange={(event) => reading.run(() => addFiles(event.currentTarget))}
        />
        <Button icon="clip" label="Attach files" tone="quiet" onClick={() => chooser.current?.click()} />
        <textarea
          aria-label="Message"
          placeholder={steers ? "Steer it as it works" : "Write a message"}
          rows={1}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
        {active && <StopButton run={active} />}
        <Button tone="primary" disabled={(busy && !steers) || sending.busy || reading.busy || blank}>
          Send
        </Button>
      </div>
    </Form>
  );
}
