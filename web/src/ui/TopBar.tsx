import { LogOut } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { caller } from "../api/http";
import { unsaved } from "../corrections/saving";
import { count } from "../format";
import { signOut } from "../session/session";
import { ActionDialog } from "./actions";
import { IconButton } from "./IconButton";

export function TopBar({ children, tools }: { children: ComponentChildren; tools?: ComponentChildren }) {
  const [asksFirst, setAsksFirst] = useState(false);
  return (
    <header class="top-bar">
      {children}
      <p class="research-only">For research, not diagnosis</p>
      <div class="tools">
        {tools}
        <IconButton
          icon={LogOut}
          label={`Sign out ${caller.value?.name}`}
          onClick={() => (unsaved.value.length > 0 ? setAsksFirst(true) : signOut())}
        />
        {asksFirst && (
          <ActionDialog
            title="Drop your unsaved work?"
            verb="Drop and sign out"
            isDanger
            action={signOut}
            onClose={() => setAsksFirst(false)}
          >
            <p>
              Signing out drops {count(unsaved.value.length, "change")} to annotations that the service has
              not stored.
            </p>
          </ActionDialog>
        )}
      </div>
    </header>
  );
}
