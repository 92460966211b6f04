import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";

interface Props {
  icon: LucideIcon;
  title: string;
  children?: ComponentChildren;
}

/** What stands where content is missing: nothing yet, nothing found, or an error. */
export function Placeholder({ icon: Icon, title, children }: Props) {
  return (
    <div class="placeholder" role="status">
      <Icon />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading({ what }: { what: string }) {
  return (
    <p class="loading muted" role="status">
      Loading {what}…
    </p>
  );
}
