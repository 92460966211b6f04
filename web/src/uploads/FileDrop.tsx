import { Upload } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useDroppedFiles } from "./useDroppedFiles";
import "./uploads.css";

interface Props {
  label: string;
  title: string;
  hint: string;
  /** What stands before the button, and under it. */
  children?: ComponentChildren;
  footer?: ComponentChildren;
  onFiles: (files: File[]) => void;
}

/** Takes files that are dropped anywhere on the page, or chosen with its button. */
export function FileDrop({ label, title, hint, children, footer, onFiles }: Props) {
  const picker = useRef<HTMLInputElement>(null);
  const isDragging = useDroppedFiles(onFiles);
  return (
    <section class={isDragging ? "drop-zone dragging" : "drop-zone"} aria-label={label}>
      <Upload />
      <div>
        <h2>{title}</h2>
        <p class="muted">{hint}</p>
      </div>
      {children}
      <button type="button" class="primary" onClick={() => picker.current?.click()}>
        Choose files
      </button>
      {footer}
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          onFiles([...(currentTarget.files ?? [])]);
          currentTarget.value = ""; // so that the same file can be chosen again
        }}
      />
    </section>
  );
}
