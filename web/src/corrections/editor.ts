/** Edits annotations, on one slide or many. An edit shows at once, is saved in its turn, and can be undone. */

import { batch, signal } from "@preact/signals";
import { type Annotations, annotationsUrl, type Feature } from "../api/annotations";
import { type ApiError, caller, request } from "../api/http";

export interface Edit {
  slideId: string;
  add: Feature[];
  remove: Feature[];
  /** Called when the edit is undone. */
  onUndo?: () => void;
}

type Saved = { revision: number; features: Feature[] };

export class Editor {
  /** Why the last edit was not saved. It stays until it is dismissed, so that it cannot be missed. */
  readonly problem = signal<string | null>(null);
  private readonly saved = signal<ReadonlyMap<string, Saved>>(new Map());
  private readonly unsaved = signal<Edit[]>([]);
  private readonly done = signal<Edit[]>([]);
  private lastRequest: Promise<unknown> = Promise.resolve();

  get isSaving(): boolean {
    return this.unsaved.value.length > 0;
  }

  get canUndo(): boolean {
    return this.done.value.length > 0;
  }

  /** Oldest first. Undefined until the slide has been loaded or assumed. */
  features(slideId: string): Feature[] | undefined {
    const edits = this.unsaved.value.filter((edit) => edit.slideId === slideId);
    const saved = this.saved.value.get(slideId)?.features;
    return saved && edits.reduce(applied, saved);
  }

  /** Edit a slide from this revision without loading it: the caller knows that its places are free. */
  assume(slideId: string, revision: number): void {
    const known = this.saved.peek().get(slideId);
    if (!known || known.revision < revision) this.keep(slideId, { revision, features: [] });
  }

  async load(slideId: string): Promise<void> {
    await request<Annotations>(annotationsUrl(slideId)).then(
      (annotations) => this.keep(slideId, annotations),
      (error: ApiError) => {
        this.problem.value ??= error.message;
      },
    );
  }

  apply(edit: Edit): void {
    this.done.value = [...this.done.value, edit];
    this.save(edit);
  }

  undo(): void {
    const edit = this.done.value.at(-1);
    if (!edit) return;
    this.done.value = this.done.value.slice(0, -1);
    this.save({ slideId: edit.slideId, add: edit.remove, remove: edit.add });
    edit.onUndo?.();
  }

  /** Add a file's features. One that has the id of a stored feature replaces it. Returns the edit made. */
  async import(slideId: string, geojson: unknown): Promise<Edit | undefined> {
    await this.settled();
    const before = this.features(slideId) ?? [];
    const times = new Map(before.map(({ id, created_at }) => [id, created_at]));
    const answer = await this.send(slideId, geojson, []);
    if (!answer) return;
    const add = answer.features.filter(
      ({ id, author, created_at }) => author === caller.value?.name && times.get(id) !== created_at,
    );
    const ids = new Set(add.map(({ id }) => id));
    const edit = { slideId, add, remove: before.filter(({ id }) => ids.has(id)) };
    this.keep(slideId, answer);
    if (add.length > 0) this.done.value = [...this.done.value, edit];
    return edit;
  }

  /** Resolves once every edit so far has been saved or refused. */
  async settled(): Promise<void> {
    await this.lastRequest;
  }

  private async save(edit: Edit): Promise<void> {
    this.unsaved.value = [...this.unsaved.value, edit];
    const answer = await this.send(edit.slideId, edit.add, edit.remove);
    batch(() => {
      if (answer) this.keep(edit.slideId, answer);
      else this.done.value = this.done.value.filter((other) => other !== edit);
      this.unsaved.value = this.unsaved.value.filter((other) => other !== edit);
    });
  }

  /** The revision is the one on the screen now, however long the request waits for those before it. */
  private send(slideId: string, add: unknown, remove: Feature[]): Promise<Annotations | undefined> {
    const revision = this.saved.peek().get(slideId)?.revision ?? 0;
    const body = JSON.stringify({ revision, add, remove: remove.map(({ id }) => id) });
    const init = { method: "PATCH", headers: { "Content-Type": "application/json" }, body };
    const answer = this.lastRequest
      .then(() => request<Annotations>(annotationsUrl(slideId), init))
      .catch(async ({ status, message }: ApiError) => {
        this.problem.value = status === 409 ? message : `Your change was not saved. ${message}`;
        await this.load(slideId);
        return undefined;
      });
    this.lastRequest = answer;
    return answer;
  }

  private keep(slideId: string, saved: Saved): void {
    this.saved.value = new Map(this.saved.peek()).set(slideId, saved);
  }
}

function applied(features: Feature[], { add, remove }: Edit): Feature[] {
  const replaced = new Set([...add, ...remove].map(({ id }) => id));
  return [...features.filter(({ id }) => !replaced.has(id)), ...add];
}
