/** Signing in trades a token for a cookie that scripts cannot read. The page keeps no token. */

import { computed } from "@preact/signals";
import type { Caller } from "../api/catalog";
import { type ApiError, caller, request } from "../api/http";

const REFUSED = "This token is not valid. It may be cut short, or it may have been revoked.";

export const mayWrite = computed(() => caller.value?.read_only === false);

/** Accepts a token, or the whole sign-in link that holds one. */
export async function signIn(tokenOrLink: string): Promise<void> {
  const token = new URLSearchParams(tokenOrLink.trim().split("#")[1]).get("token") ?? tokenOrLink.trim();
  if (!/^[ -~]+$/.test(token)) throw new Error(REFUSED);
  const headers = { Authorization: `Bearer ${token}` };
  caller.value = await request<Caller>("session", { method: "POST", headers }).catch((error: ApiError) => {
    throw error.status === 401 ? new Error(REFUSED) : error;
  });
}

export async function resumeSession(): Promise<void> {
  caller.value = await request<Caller>("session");
}

export async function signOut(): Promise<void> {
  await request("session", { method: "DELETE" });
  caller.value = null;
}
