import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../lib/format";
import { type Json, sameJson } from "../lib/json";
import { forget, kept } from "../lib/kept";
import { Button } from "../parts/basics";
import { Some } from "../parts/Value";
import { QuestionCard } from "./QuestionCard";
import { draftKey, type Item, type Receipt, receiptKey } from "./receipts";

interface Slot {
  item: Item;
  previous?: Json;
}

/** How many cards a list grows to before it waits to be cleared. */
const room = 50;

function nameOf({ thread, question }: Item): string {
  return `${question.id} ${thread.thread_id}`;
}

/** Reports whether a question is an earlier one again, put because its answer could not be decoded. */
function repeats({ thread, question }: Item, earlier: Item): boolean {
  return (
    question.rejected !== undefined &&
    thread.thread_id === earlier.thread.thread_id &&
    question.path.at(-1)?.task === earlier.question.path.at(-1)?.task &&
    sameJson(question.question, earlier.question.question)
  );
}

/** Adds new questions at the end. One that repeats another takes its place, and gets back what was typed. */
function admit(slots: Slot[], open: Map<string, Item>): void {
  const shown = new Set(slots.map(({ item }) => nameOf(item)));
  for (const [name, item] of open) {
    if (shown.has(name)) continue;
    const slot = slots.findLast((other) => repeats(item, other.item) && !open.has(nameOf(other.item)));
    if (slot) Object.assign(slot, { item, previous: kept<Receipt>(receiptKey(slot.item))?.answer });
    else if (slots.length < Math.max(open.size, room)) slots.push({ item });
  }
}

interface Props {
  open: Item[];
  /** Answers from before the list was drawn, whose cards come first. */
  earlier: () => Receipt[];
  header?: (item: Item) => ComponentChildren;
  empty?: ComponentChildren;
}

/** A question stays in its place until the user clears it. Otherwise a click meant for one could land on another. */
export function QuestionList({ open: items, earlier, header, empty }: Props) {
  const [slots, setSlots] = useState<Slot[]>(() =>
    earlier().map(({ thread, question, answerOnly }) => ({ item: { thread, question, answerOnly } })),
  );
  const open = new Map(items.map((item) => [nameOf(item), item]));
  admit(slots, open);
  if (slots.length === 0) return <>{empty}</>;

  const staying = slots.filter(({ item }) => open.has(nameOf(item)));
  const unseen = open.size - staying.length;
  function clear() {
    for (const { item } of slots) {
      if (open.has(nameOf(item)) || !kept(receiptKey(item))) continue;
      forget(draftKey(item));
      forget(receiptKey(item));
    }
    setSlots(staying);
  }
  return (
    <div class="stack wide">
      <Some items={slots}>
        {({ item, previous }) => (
          <QuestionCard
            key={nameOf(item)}
            item={open.get(nameOf(item)) ?? item}
            listed={open.has(nameOf(item))}
            previous={previous}
            header={header?.(item)}
          />
        )}
      </Some>
      {staying.length < slots.length && (
        <Button icon="replay" onClick={clear}>
          {unseen > 0 ? `Show ${count(unseen, "more question")}` : "Clear those that are settled"}
        </Button>
      )}
    </div>
  );
}
