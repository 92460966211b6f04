/** Buttons and dialogs that change something on the service, once however often they are clicked. */

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { Callout } from "./Callout";
import { Dialog } from "./Dialog";
import { announceError } from "./Toast";

function useAction(action: () => Promise<unknown>, onError: (error: Error) => void) {
  const isRunning = useRef(false); // state would change only after a quick second click
  const [isBusy, setBusy] = useState(false);
  const run = async () => {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    await action().catch(onError);
    isRunning.current = false;
    setBusy(false);
  };
  return { run, isBusy };
}

interface ButtonProps {
  label?: string;
  action: () => Promise<unknown>;
  children: ComponentChildren;
}

export function ActionButton({ label, action, children }: ButtonProps) {
  const { run, isBusy } = useAction(action, announceError);
  // The service may answer between the two clicks of a double click.
  const onClick = (event: MouseEvent) => event.detail < 2 && run();
  return (
    <button type="button" aria-label={label} aria-busy={isBusy} onClick={onClick}>
      {children}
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
  const { run, isBusy } = useAction(() => action().then(onClose), setError);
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
