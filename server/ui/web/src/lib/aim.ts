// Questions keep their places, but what is above them can still grow. So a click
// counts only for the question that was there when the pointer came to rest.

interface Aim {
  x: number;
  y: number;
  scroll: number;
  card: Element | null;
}

/** A hand at rest still moves by some pixels. */
const tremor = 8;

let aim: Aim | undefined;

/** Returns the card that the pointer was on when it came here. */
function takeAim({ clientX: x, clientY: y, target }: MouseEvent): Element | null {
  if (!aim || aim.scroll !== scrollY || Math.hypot(x - aim.x, y - aim.y) > tremor) {
    aim = { x, y, scroll: scrollY, card: (target as Element).closest(".question") };
  }
  return aim.card;
}

/** Scrolls without the user, who is then still taken to aim at what was there before. */
export function scrollUnasked(top: number): void {
  const resting = aim?.scroll === scrollY;
  scrollTo(0, top);
  if (aim && resting) aim.scroll = scrollY;
}

export function guardClicks(onMiss: () => void): void {
  const check = (event: MouseEvent) => {
    if (event.detail === 0) return; // the keyboard's
    const aimedAt = takeAim(event);
    const card = (event.target as Element).closest(".question button")?.closest(".question");
    if (!aim || !card || card === aimedAt) return;
    event.preventDefault();
    event.stopPropagation();
    aim.card = card;
    onMiss();
  };
  addEventListener("pointermove", takeAim);
  addEventListener("click", check, { capture: true });
}
