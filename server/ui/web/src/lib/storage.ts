/** Browser storage that is simply empty where the browser forbids it. */
function guarded(area: () => Storage) {
  return {
    get(key: string): string | undefined {
      try {
        return area().getItem(`fermata.${key}`) ?? undefined;
      } catch {
        return undefined;
      }
    },
    set(key: string, value: string | undefined): void {
      try {
        if (value === undefined) area().removeItem(`fermata.${key}`);
        else area().setItem(`fermata.${key}`, value);
      } catch {
        // The value then lasts until the page is closed.
      }
    },
  };
}

export const forTab = guarded(() => sessionStorage);
export const forGood = guarded(() => localStorage);
