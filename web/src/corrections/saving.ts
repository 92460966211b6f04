/**
 * Slides' annotations, with the user's edits on top. An edit shows at once, and is held until the service has
 * stored it or the user drops it: on every page, over a reload, and while the session has run out.
 */

import { batch, signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { type AnnotationRevision, type Annotations, annotationsUrl, type Feature } from "../api/annotations";
import { type ApiError, caller, isRefusal, request } from "../api/http";
import { useResource } from "../api/useResource";
import { keptInTab } from "../session/remembered";

const RETRY_MS = 3000;
const WATCH_MS = 2000;

export interface Edit {
  slideId: string;
  add: Feature[];
  remove: Feature[];
}

export interface UnsavedEdit extends Edit {
  key: string;
  author?: string;
  /** The revision that was on the screen. The service refuses an edit that clashes with a later one. */
  revision: number;
  /** An outage is retried until it ends. A clash or another refusal waits for the user. */
  failure?: { kind: "outage" | "clash" | "refusal"; message: string };
}

type Saved = { revision: number; features: Feature[] };

/** Oldest first. */
export const unsaved = keptInTab<UnsavedEdit[]>("unsaved", []);
const saved = signal<ReadonlyMap<string, Saved>>(new Map());
/** The keys of the edits that were given up, which leave nothing to undo. */
export const dropped = new Set<string>();
let isSending = false;

/** Oldest first. Undefined until the slide has been loaded or assumed. */
export function featuresOf(slideId: string): Feature[] | undefined {
  const features = saved.value.get(slideId)?.features;
  return features && unsaved.value.filter((edit) => edit.slideId === slideId).reduce(applied, features);
}

/** Edit a slide from this revision without loading it: the caller knows that its places are free. */
export function assume(slideId: string, revision: number): void {
  if (!saved.peek().has(slideId)) keep(slideId, { revision, features: [] });
}

/** Keep a slide's annotations current, so that colleagues' marks appear. Returns why that fails. */
export function useWatchedSlide(slideId: string | undefined): string | undefined {
  const url = slideId && annotationsUrl(slideId);
  const history = useResource<AnnotationRevision[]>(url ? `${url}/history` : null, () => WATCH_MS);
  const newest = history.data?.[0]?.revision ?? 0;
  const { data, error } = useResource<Annotations>(url && history.data ? `${url}?revision=${newest}` : null);
  useEffect(() => void (slideId && data && keep(slideId, data)), [data]);
  return (history.error ?? error)?.message;
}

/** Returns the key of the edit among those that are unsaved. */
export function save({ slideId, add, remove }: Edit): string {
  const key = crypto.getRandomValues(new Uint32Array(2)).join();
  const edit = { key, slideId, add, remove, author: caller.value?.name, revision: revisionOf(slideId) };
  unsaved.value = [...unsaved.value, edit];
  sendNext();
  return key;
}

/** Save an edit over what the user now sees. It replaces any annotation of the same outline. */
export function saveAnyway({ key, slideId, add, remove }: UnsavedEdit): void {
  const outlines = new Set(add.map(outlineOf));
  const replaced = (feature: Feature) =>
    remove.some(({ id }) => id === feature.id) || outlines.has(outlineOf(feature));
  const stored = saved.value.get(slideId)?.features;
  update(key, {
    remove: stored?.filter(replaced) ?? remove,
    revision: revisionOf(slideId),
    failure: undefined,
  });
  sendNext();
}

/** Give up an edit, and the later ones that change the same annotations. */
export function drop(edit: UnsavedEdit): void {
  const place = unsaved.value.indexOf(edit);
  for (const other of unsaved.value.slice(place)) if (overlap(edit, other)) dropped.add(other.key);
  unsaved.value = unsaved.value.filter(({ key }) => !dropped.has(key));
  sendNext();
}

/** Add a file's features at once. Returns the edit that this made. */
export async function importFeatures(slideId: string, geojson: unknown): Promise<Edit> {
  const before = saved.value.get(slideId);
  const after = await patch(slideId, revisionOf(slideId), geojson, []);
  keep(slideId, after);
  if (after.revision === before?.revision) return { slideId, add: [], remove: [] };
  // A colleague may have made a revision between the one on the screen and the import's.
  const { features } = await request<Annotations>(
    `${annotationsUrl(slideId)}?revision=${after.revision - 1}`,
  );
  return {
    slideId,
    add: missingFrom(features, after.features),
    remove: missingFrom(after.features, features),
  };
}

export function keepSaving(): void {
  setInterval(sendNext, RETRY_MS);
  addEventListener("beforeunload", (event) => unsaved.value.length > 0 && event.preventDefault());
  caller.subscribe((signedIn) => {
    saved.value = new Map();
    if (signedIn) unsaved.value = unsaved.value.filter(({ author }) => author === signedIn.name);
  });
}

async function sendNext(): Promise<void> {
  const edit = unsaved.value.find(
    (each, index, all) =>
      (each.failure?.kind ?? "outage") === "outage" && !all.slice(0, index).some((it) => overlap(it, each)),
  );
  if (isSending || !edit || !caller.value) return;
  isSending = true;
  const failure = await send(edit);
  isSending = false;
  if (failure) update(edit.key, { failure });
  if (failure?.kind !== "outage") sendNext();
}

async function send(edit: UnsavedEdit): Promise<UnsavedEdit["failure"]> {
  const { slideId, revision, add, remove } = edit;
  try {
    finish(edit, await patch(slideId, revision, add, remove));
  } catch (thrown) {
    const error = thrown as ApiError;
    const { status, message } = error;
    if (status === 401 || !isRefusal(error)) return { kind: "outage", message };
    if (status !== 409) return { kind: "refusal", message };
    const now = await request<Annotations>(annotationsUrl(slideId)).catch(() => undefined);
    if (!now) return { kind: "outage", message };
    keep(slideId, now);
    // An earlier attempt may have arrived though its answer did not.
    const labels = new Map(now.features.map(({ id, label }) => [id, label]));
    const isRemoved = ({ id }: Feature) => !labels.has(id) || add.some((added) => added.id === id);
    if (add.every(({ id, label }) => labels.get(id) === label) && remove.every(isRemoved)) finish(edit, now);
    else return { kind: "clash", message: "A colleague has changed the annotations at this place." };
  }
}

function finish({ key, slideId, revision }: UnsavedEdit, answer: Annotations): void {
  // If only this edit made the new revision, those that wait were made in sight of it.
  const follows = (edit: UnsavedEdit) =>
    edit.slideId === slideId && edit.revision === revision && answer.revision === revision + 1;
  batch(() => {
    keep(slideId, answer);
    unsaved.value = unsaved.value
      .filter((edit) => edit.key !== key)
      .map((edit) => (follows(edit) ? { ...edit, revision: answer.revision } : edit));
  });
}

function patch(slideId: string, revision: number, add: unknown, remove: Feature[]): Promise<Annotations> {
  const body = JSON.stringify({ revision, add, remove: remove.map(({ id }) => id) });
  const headers = { "Content-Type": "application/json" };
  return request(annotationsUrl(slideId), { method: "PATCH", headers, body });
}

function update(key: string, changes: Partial<UnsavedEdit>): void {
  unsaved.value = unsaved.value.map((edit) => (edit.key === key ? { ...edit, ...changes } : edit));
}

function revisionOf(slideId: string): number {
  return saved.peek().get(slideId)?.revision ?? 0;
}

/** Answers may arrive out of order, and the newest revision counts. */
function keep(slideId: string, annotations: Saved): void {
  if (annotations.revision >= revisionOf(slideId))
    saved.value = new Map(saved.peek()).set(slideId, annotations);
}

function idsOf({ add, remove }: Edit): Set<string> {
  return new Set([...add, ...remove].map(({ id }) => id));
}

function overlap(a: Edit, b: Edit): boolean {
  const ids = idsOf(a);
  return a === b || (a.slideId === b.slideId && [...idsOf(b)].some((id) => ids.has(id)));
}

function applied(features: Feature[], edit: Edit): Feature[] {
  const replaced = idsOf(edit);
  return [...features.filter(({ id }) => !replaced.has(id)), ...edit.add];
}

function outlineOf({ geometry }: Feature): string {
  return JSON.stringify(geometry.coordinates ?? geometry);
}

function missingFrom(these: Feature[], features: Feature[]): Feature[] {
  const known = new Set(these.map((feature) => JSON.stringify(feature)));
  return features.filter((feature) => !known.has(JSON.stringify(feature)));
}
