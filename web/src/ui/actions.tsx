/** Buttons and dialogs that change something on the service, once however often they are clicked. */

import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { Callout } from "./Callout";
import { Dialog } from "./Dialog";
import { announceError } from "./Toast";

/** With `once`, an action that has succeeded never runs again. That suits a control which is about to go. */
export function useAction(
  action: () => Promise<unknown>,
  onError: (error: Error) => void,
  { once = false } = {},
) {
  const isRunning = useRef(false); // state would change only after a quick second click
  const [isBusy, setBusy] = useState(false);
  const run = async () => {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    try {
      await action();
      if (once) return;
    } catch (error) {
      onError(error as Error);
    }
    isRunning.current = false;
    setBusy(false);
  };
  return { run, isBusy };
}

/** The service may answer between the two clicks of a double click, and put another button in this one's place. */
export function isFirstClick(event: MouseEvent): boolean {
  return event.detail < 2;
}

interface ButtonProps {
  label?: string;
  /** Shown alone, with the label as its tooltip. */
  icon?: LucideIcon;
  once?: boolean;
  action: () => Promise<unknown>;
  children?: ComponentChildren;
}

export function ActionButton({ label, icon: Icon, once, action, children }: ButtonProps) {
  const { run, isBusy } = useAction(action, announceError, { once });
  const onClick = (event: MouseEvent) => isFirstClick(event) && run();
  return (
    <button
      type="button"
      class={Icon && "icon"}
      title={Icon && label}
      aria-label={label}
      aria-busy={isBusy}
      onClick={onClick}
    >
      {Icon ? <Icon /> : children}
    </button>
  );
}

interface DialogProps {
  title: string;
  verb: string;
  /** For what cannot be undone. */
  isDanger?: boolean;
  action: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

/** A form that closes once its action has succeeded, and otherwise says why it has not. */
export function ActionDialog({ title, verb, isDanger, action, onClose, children }: DialogProps) {
  const [error, setError] = useState<Error>();
  const { run, isBusy } = useAction(() => action().then(onClose), setError, { once: true });
  const submit = (event: Event) => {
    event.preventDefault();
    run();
  };
  return (
    <Dialog title={title} onClose={onClose}>
      <form onSubmit={submit}>
        {children}
        {error && <Callout tone="error">{error.message}</Callout>}
        <div class="dialog-actions">
          {isDanger && (
            <button type="button" onClick={onClose}>
              Keep
            </button>
          )}
          <button type="submit" class={isDanger ? "danger" : "primary"} aria-busy={isBusy}>
            {verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
