import { signal } from "@preact/signals";
import { Prose } from "./Prose";

const SHOWN_MS = 6000;

const message = signal("");
let timer: number | undefined;

export function announce(text: string): void {
  message.value = text;
  clearTimeout(timer);
  timer = setTimeout(() => {
    message.value = "";
  }, SHOWN_MS);
}

export function announceError(error: Error): void {
  announce(error.message);
}

export function Toast() {
  return (
    <div role="status">
      {message.value && (
        <p class="toast">
          <Prose text={message.value} />
        </p>
      )}
    </div>
  );
}
