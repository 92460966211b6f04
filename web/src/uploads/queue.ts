/** Uploads by the tus protocol. They go on while the user looks at slides, and resume after a break. */

import { signal } from "@preact/signals";
import { type DetailedError, Upload } from "tus-js-client";
import type { JobOptions } from "../api/catalog";
import { ApiError, revision } from "../api/http";

// A browser has six connections to a host, and the viewer needs the rest.
const SENT_AT_ONCE = 2;
const RETRY_DELAYS_MS = [0, 1000, 3000, 5000, 10_000, 20_000, 30_000];
// No answer, a wrong offset, a lock, and a service that is restarting behind a proxy.
const PASSING_STATUSES = [0, 409, 423, 502, 503, 504];
const INTERRUPTED = "The connection was lost. Resume to go on from where it stopped.";

export interface Transfer {
  id: number;
  file: File;
  upload: Upload;
  state: "waiting" | "sending" | "failed";
  sentBytes: number;
  error?: string;
}

export const transfers = signal<Transfer[]>([]);
let nextId = 0;

export function enqueue(file: File, { model, precision, priority, detect_tissue }: JobOptions): void {
  const id = nextId++;
  const metadata = {
    filename: file.name,
    model,
    precision,
    priority: String(priority),
    detect_tissue: String(detect_tissue),
  };
  // The same file with other options is another upload: the service keeps the options it began with.
  const identity = JSON.stringify([location.pathname, metadata, file.size, file.lastModified]);
  const upload = new Upload(file, {
    endpoint: new URL("uploads", location.href).href,
    metadata,
    retryDelays: RETRY_DELAYS_MS,
    onShouldRetry: (error) => PASSING_STATUSES.includes(error.originalResponse?.getStatus() ?? 0),
    fingerprint: async () => identity,
    removeFingerprintOnSuccess: true,
    onProgress: (sentBytes) => update(id, { sentBytes }),
    onError: (error) => update(id, { state: "failed", error: explain(error) }),
    onSuccess: () => {
      forget(id);
      revision.value++;
    },
  });
  setTransfers([...transfers.value, { id, file, upload, state: "waiting", sentBytes: 0 }]);
}

export function resume({ id }: Transfer): void {
  update(id, { state: "waiting", error: undefined });
}

export function discard({ id, upload }: Transfer): void {
  upload.abort(true).catch(() => {}); // if the service is not told, its partial file expires
  forget(id);
}

function update(id: number, changes: Partial<Transfer>): void {
  setTransfers(
    transfers.value.map((transfer) => (transfer.id === id ? { ...transfer, ...changes } : transfer)),
  );
}

function forget(id: number): void {
  setTransfers(transfers.value.filter((transfer) => transfer.id !== id));
}

function setTransfers(all: Transfer[]): void {
  transfers.value = all;
  const sending = all.filter(({ state }) => state === "sending").length;
  window.onbeforeunload = sending > 0 ? (event) => event.preventDefault() : null;
  const next = all.find(({ state }) => state === "waiting");
  if (next && sending < SENT_AT_ONCE) start(next);
}

async function start({ id, upload }: Transfer): Promise<void> {
  update(id, { state: "sending" });
  const [earlier] = await upload.findPreviousUploads();
  if (earlier) upload.resumeFromPreviousUpload(earlier);
  upload.start();
}

function explain(error: Error | DetailedError): string {
  const response = "originalResponse" in error ? error.originalResponse : null;
  return response ? ApiError.from(response.getStatus(), response.getBody()).message : INTERRUPTED;
}
