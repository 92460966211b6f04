import { useEffect, useState } from "preact/hooks";
import { announce } from "../ui/Toast";

/** Take files dropped anywhere on the page. Returns whether some are being dragged over it. */
export function useDroppedFiles(onFiles: (files: File[]) => void): boolean {
  const [isDragging, setDragging] = useState(false);

  useEffect(() => {
    const onDragOver = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(true);
    };
    const onDrop = (event: DragEvent) => {
      event.preventDefault();
      setDragging(false);
      const items = [...(event.dataTransfer?.items ?? [])];
      if (items.some((item) => item.webkitGetAsEntry()?.isDirectory)) {
        announce("A folder cannot be uploaded. Drop the slides in it, or zip a slide that has many files.");
      } else {
        onFiles(items.flatMap((item) => item.getAsFile() ?? []));
      }
    };
    const abort = new AbortController();
    const options = { signal: abort.signal };
    addEventListener("dragover", onDragOver, options);
    addEventListener("dragleave", (event) => setDragging(event.relatedTarget !== null), options);
    addEventListener("drop", onDrop, options);
    return () => abort.abort();
  }, [onFiles]);

  return isDragging;
}
