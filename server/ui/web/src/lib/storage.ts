/** Browser storage that is simply empty where the browser forbids it, or has no room. */
function guarded(area: () => Storage, prefix: string) {
  function attempt<T>(use: (storage: Storage) => T): T | undefined {
    try {
      return use(area());
    } catch {
      return undefined;
    }
  }
  return {
    get: (key: string) => attempt((storage) => storage.getItem(prefix + key) ?? undefined),
    set(key: string, value: string | undefined): void {
      attempt((storage) => {
        storage.removeItem(prefix + key); // so that a value which does not fit leaves no older one
        if (value !== undefined) storage.setItem(prefix + key, value);
      });
    },
    keys(): string[] {
      const own = attempt((storage) => Object.keys(storage).filter((key) => key.startsWith(prefix))) ?? [];
      return own.map((key) => key.slice(prefix.length));
    },
  };
}

/** One origin may have several servers, each under its own path. */
export const forTab = guarded(() => sessionStorage, `fermata ${location.pathname} `);
export const forGood = guarded(() => localStorage, "fermata.");
