const paths = {
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  clock: "M12 7v5l3 2M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0",
  clip: "M19 11l-7.5 7.5a4.6 4.6 0 0 1-6.5-6.5l8-8a3 3 0 0 1 4.3 4.3l-7.8 7.8a1.4 1.4 0 0 1-2-2L14.5 7",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  fork: "M7 21V3M7 15c0-5 10-2 10-8V3",
  graph: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  keyboard: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  leave: "M10 4H4v16h6M9 12h11M16 8l4 4-4 4",
  list: "M8 6h12M8 12h12M8 18h12M4 6h.01M4 12h.01M4 18h.01",
  minus: "M5 12h14",
  play: "M7 4.5v15l12-7.5z",
  plus: "M12 5v14M5 12h14",
  replay: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13",
  stop: "M6 6h12v12H6z",
  talk: "M4 5h16v11H10l-4 4v-4H4z",
  theme: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 3v18M12 8l7-1M12 13l9-1M12 18l7-1",
  warn: "M12 4l9 16H3zM12 10v4M12 17h.01",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}
