import { useEffect, useRef } from "preact/hooks";

/** Page-wide keys, such as "n" or "ctrl+z". They rest while the user types or a dialog is open. */
export function useKeys(actions: Record<string, () => void>): void {
  const current = useRef(actions);
  current.current = actions;

  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.altKey) return;
      if ((event.target as Element).closest("dialog, input[type=text], input[type=search]")) return;
      // Shift decides a letter's case, so that Caps Lock changes nothing.
      const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
      const action = current.current[event.ctrlKey || event.metaKey ? `ctrl+${key}` : key];
      // A focused menu would take a letter as the start of an option.
      if (action && key.length === 1) event.preventDefault();
      // A key that is held would answer tiles, or undo edits, faster than they can be seen.
      if (!event.repeat) action?.();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}
