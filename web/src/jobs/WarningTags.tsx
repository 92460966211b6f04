import { TriangleAlert } from "lucide-preact";
import type { Notice } from "../api/results";
import { words } from "../format";

export function WarningTags({ warnings }: { warnings: Notice[] }) {
  return (
    <>
      {warnings.map(({ code, message }) => (
        <span key={message} class="warning-tag" title={message}>
          <TriangleAlert /> {words(code)}
        </span>
      ))}
    </>
  );
}
