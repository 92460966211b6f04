import { Undo2 } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { mayWrite } from "../session/session";
import { Callout } from "../ui/Callout";
import { useKeys } from "../ui/useKeys";
import type { Editor } from "./editor";
import "./corrections.css";

/** Says whether all is saved, or why not, and undoes. It stays at the top of a sidebar. */
export function EditorBar({ editor, title }: { editor: Editor; title: string }) {
  const { problem, isSaving } = editor;
  const undo = () => editor.undo();
  const dismiss = () => {
    problem.value = null;
  };
  useKeys({ z: undo, "ctrl+z": undo });
  useEffect(() => {
    const askFirst = (event: Event) => editor.isSaving && event.preventDefault();
    addEventListener("beforeunload", askFirst);
    return () => removeEventListener("beforeunload", askFirst);
  }, []);

  return (
    <section class="editor-bar">
      <div class="section-title">
        <h2>{title}</h2>
        <span class="muted" role="status">
          {!mayWrite.value ? "Read-only" : problem.value ? "" : isSaving ? "Saving…" : "All saved"}
        </span>
        {mayWrite.value && (
          <button type="button" disabled={!editor.canUndo} onClick={undo}>
            <Undo2 /> Undo <kbd>Z</kbd>
          </button>
        )}
      </div>
      {problem.value && (
        <>
          <Callout tone="error">{problem.value}</Callout>
          <button type="button" onClick={dismiss}>
            Dismiss
          </button>
        </>
      )}
    </section>
  );
}
