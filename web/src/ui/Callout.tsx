import { CircleAlert, TriangleAlert } from "lucide-preact";
import type { ComponentChildren } from "preact";

interface Props {
  tone: "warning" | "error";
  title?: string;
  children: ComponentChildren;
}

export function Callout({ tone, title, children }: Props) {
  const Icon = tone === "error" ? CircleAlert : TriangleAlert;
  return (
    <div class={`callout ${tone}`} role={tone === "error" ? "alert" : "status"}>
      <Icon />
      <div>
        {title && <strong>{title}. </strong>}
        {children}
      </div>
    </div>
  );
}
