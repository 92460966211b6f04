/** Uploads by the tus protocol. They go on while the user looks at slides, and resume after a break. */

import { signal } from "@preact/signals";
import { type DetailedError, Upload } from "tus-js-client";
import type { JobOptions, Page, SlideRow } from "../api/catalog";
import { ApiError, caller, DEFAULT_PROJECT, inProject, project, request, revision } from "../api/http";
import { announce } from "../ui/Toast";

// A browser has six connections to a host, and the viewer needs the rest.
const SENT_AT_ONCE = 2;
const RETRY_DELAYS_MS = [0, 1000, 3000, 5000, 10_000, 20_000, 30_000];
// No answer, a wrong offset, a lock, and a service that is restarting behind a proxy.
const PASSING_STATUSES = [0, 409, 423, 502, 503, 504];
const ERASING_WAIT_MS = 3000;
const INTERRUPTED = "The connection was lost. Resume to go on from where it stopped.";

export interface Transfer {
  id: number;
  identity: string;
  file: File;
  upload: Upload;
  state: "waiting" | "sending" | "failed";
  sentBytes: number;
  error?: string;
}

export const transfers = signal<Transfer[]>([]);

/** An uploaded slide whose content the list held already. */
export interface Copy {
  slide: SlideRow;
  original: SlideRow;
}

export const copies = signal<Copy[]>([]);
let nextId = 0;

export function enqueue(file: File, options: JobOptions): void {
  const { model, precision, priority, detect_tissue, quality_checks } = options;
  const id = nextId++;
  const metadata = {
    filename: file.name,
    model,
    precision,
    priority: String(priority),
    detect_tissue: String(detect_tissue),
    quality_checks: String(quality_checks),
  };
  // The same file with other options is another upload: the service keeps the options it began with.
  const identity = JSON.stringify([location.pathname, metadata, file.size, file.lastModified, project.value]);
  const same = transfers.value.find((transfer) => transfer.identity === identity);
  if (same) {
    if (same.state === "failed") resume(same);
    else announce(`${file.name} is being uploaded already.`);
    return;
  }
  const upload = new Upload(file, {
    endpoint: new URL(inProject("uploads"), location.href).href,
    metadata,
    retryDelays: RETRY_DELAYS_MS,
    onShouldRetry: (error) => PASSING_STATUSES.includes(error.originalResponse?.getStatus() ?? 0),
    fingerprint: async () => identity,
    removeFingerprintOnSuccess: true,
    onProgress: (sentBytes) => update(id, { sentBytes }),
    onError: (error) => update(id, { state: "failed", error: explain(error) }),
    onSuccess: ({ lastResponse }) => {
      forget(id);
      revision.value++;
      // The upload has succeeded either way, and the list reports an outage.
      noteIfCopy(lastResponse.getHeader("Milscope-Slide-Id")).catch(() => {});
    },
  });
  setTransfers([...transfers.value, { id, identity, file, upload, state: "waiting", sentBytes: 0 }]);
}

export function resume({ id }: Transfer): void {
  update(id, { state: "waiting", error: undefined });
}

export function discard({ id, upload }: Transfer): void {
  upload.abort(true).catch(() => {}); // if the service is not told, its partial file expires
  forget(id);
}

/** Stop every upload, and forget the files' names, which tus keeps in the browser's storage. */
export async function discardAll(): Promise<void> {
  const erasures = transfers.value.map(({ upload }) => upload.abort(true));
  setTransfers([]);
  copies.value = [];
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(`tus::[${JSON.stringify(location.pathname)}`)) localStorage.removeItem(key);
  }
  await Promise.race([
    Promise.allSettled(erasures),
    new Promise((done) => setTimeout(done, ERASING_WAIT_MS)),
  ]);
}

async function noteIfCopy(slideId: string | undefined): Promise<void> {
  const slide = await request<SlideRow>(`slides/${slideId}`);
  const oldest = `slides?sha256=${slide.sha256}&sort=created&limit=1`;
  const own = project.value && (slide.project ?? DEFAULT_PROJECT); // another may have been chosen since
  const [original] = (await request<Page<SlideRow>>(inProject(oldest, own))).items;
  if (caller.value && original && original.id !== slide.id)
    copies.value = [...copies.value, { slide, original }];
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
  if (!transfers.value.some((transfer) => transfer.id === id)) return; // it was discarded meanwhile
  if (earlier) upload.resumeFromPreviousUpload(earlier);
  upload.start();
}

function explain(error: Error | DetailedError): string {
  const response = "originalResponse" in error ? error.originalResponse : null;
  return response ? ApiError.from(response.getStatus(), response.getBody()).message : INTERRUPTED;
}
