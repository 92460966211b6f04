/** The edits that were made in one view, so that they can be undone. */

import { signal } from "@preact/signals";
import { drop, dropped, type Edit, save, unsaved } from "./saving";

interface Done extends Edit {
  key?: string;
  onUndo?: () => void;
}

export class Editor {
  private readonly done = signal<Done[]>([]);

  get canUndo(): boolean {
    return this.done.value.length > 0;
  }

  apply(edit: Edit, onUndo?: () => void): void {
    this.record({ ...edit, key: save(edit), onUndo });
  }

  /** For an edit that is stored already. */
  record(edit: Done): void {
    this.done.value = [...this.done.value, edit];
  }

  undo(): void {
    const standing = this.done.value.filter(({ key }) => !dropped.has(key ?? ""));
    const edit = standing.pop();
    this.done.value = standing;
    if (!edit) return;
    const refused = unsaved.value.find(
      ({ key, failure }) => key === edit.key && failure && failure.kind !== "outage",
    );
    if (refused) drop(refused);
    else save({ slideId: edit.slideId, add: edit.remove, remove: edit.add });
    edit.onUndo?.();
  }
}
