import { CircleAlert, Info, TriangleAlert } from "lucide-preact";
import { Prose } from "./Prose";

const ICONS = { note: Info, warning: TriangleAlert, error: CircleAlert };

export function Callout({ tone, children }: { tone: keyof typeof ICONS; children: string }) {
  const Icon = ICONS[tone];
  return (
    <div class={`callout ${tone}`} role={tone === "error" ? "alert" : "status"}>
      <Icon />
      <p>
        <Prose text={children} />
      </p>
    </div>
  );
}
