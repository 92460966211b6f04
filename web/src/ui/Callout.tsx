import { CircleAlert, TriangleAlert } from "lucide-preact";
import { Prose } from "./Prose";

export function Callout({ tone, children }: { tone: "warning" | "error"; children: string }) {
  const Icon = tone === "error" ? CircleAlert : TriangleAlert;
  return (
    <div class={`callout ${tone}`} role={tone === "error" ? "alert" : "status"}>
      <Icon />
      <p>
        <Prose text={children} />
      </p>
    </div>
  );
}
