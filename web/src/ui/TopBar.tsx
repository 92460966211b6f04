import { LogOut } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { caller } from "../api/http";
import { signOut } from "../session/session";
import { IconButton } from "./IconButton";
import { announceError } from "./Toast";

export function TopBar({ children, tools }: { children: ComponentChildren; tools?: ComponentChildren }) {
  return (
    <header class="top-bar">
      {children}
      <p class="research-only">For research, not diagnosis</p>
      <div class="tools">
        {tools}
        <IconButton
          icon={LogOut}
          label={`Sign out ${caller.value?.name}`}
          onClick={() => signOut().catch(announceError)}
        />
      </div>
    </header>
  );
}
