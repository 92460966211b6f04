import { Undo2 } from "lucide-preact";
import { mayWrite } from "../session/session";
import { Callout } from "../ui/Callout";
import { useKeys } from "../ui/useKeys";
import type { Editor } from "./editor";
import { unsaved } from "./saving";
import "./corrections.css";

interface Props {
  editor: Editor;
  title: string;
  /** Why the annotations on show may be out of date. */
  problem?: string;
}

/** Says whether all is saved, and undoes. It stays at the top of a sidebar. */
export function EditorBar({ editor, title, problem }: Props) {
  const undo = () => editor.undo();
  useKeys({ z: undo, "ctrl+z": undo });
  const hasFailed = unsaved.value.some(({ failure }) => failure);
  const state = hasFailed ? "Not saved" : unsaved.value.length > 0 ? "Saving…" : "All saved";

  return (
    <section class="editor-bar">
      <div class="section-title">
        <h2>{title}</h2>
        <span class="muted" role="status">
          {mayWrite.value ? state : "Read-only"}
        </span>
        {mayWrite.value && (
          <button type="button" disabled={!editor.canUndo} onClick={undo}>
            <Undo2 /> Undo <kbd>Z</kbd>
          </button>
        )}
      </div>
      {problem && !hasFailed && <Callout tone="error">{problem}</Callout>}
    </section>
  );
}
