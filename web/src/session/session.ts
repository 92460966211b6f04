/** Signing in trades a token for a cookie that scripts cannot read. The page keeps no token. */

import { computed } from "@preact/signals";
import type { Caller } from "../api/catalog";
import { type ApiError, caller, request } from "../api/http";
import { announce } from "../ui/Toast";
import { discardAll } from "../uploads/queue";
import { forgetRemembered } from "./remembered";

const REFUSED = "This token is not valid. It may be cut short, or it may have been revoked.";
const RECHECK_MS = 5000;

const otherTabs = new BroadcastChannel(`milscope.session ${location.pathname}`);

export const mayWrite = computed(() => caller.value?.read_only === false);

/** Accepts a token, or the whole sign-in link that holds one. */
export async function signIn(tokenOrLink: string): Promise<void> {
  const token = new URLSearchParams(tokenOrLink.trim().split("#")[1]).get("token") ?? tokenOrLink.trim();
  if (!/^[ -~]+$/.test(token)) throw new Error(REFUSED);
  const headers = { Authorization: `Bearer ${token}` };
  const signedIn = await request<Caller>("session", { method: "POST", headers }).catch((error: ApiError) => {
    throw error.status === 401 ? new Error(REFUSED) : error;
  });
  setCaller(signedIn);
}

/** Ask the service who is signed in. If nobody is, it answers 401, and `request` clears the caller. */
export async function checkSession(): Promise<void> {
  const before = caller.value;
  const signedIn = await request<Caller>("session");
  if (caller.value === before) setCaller(signedIn);
}

export async function signOut(): Promise<void> {
  await discardAll(); // first, because erasing a partial upload needs the cookie
  await request("session", { method: "DELETE" });
  caller.value = null;
  otherTabs.postMessage("signed out");
  location.replace("#/"); // the address may hold a search for a patient
}

/** Close the page when its token is revoked or another tab signs out, and leave nothing for the next user. */
export function watchSession(): void {
  // An open slide makes no requests, so it would never hear that its token was revoked.
  const recheck = () => caller.value && checkSession().catch(() => {});
  setInterval(recheck, RECHECK_MS);
  document.addEventListener("visibilitychange", recheck);
  otherTabs.onmessage = () => {
    caller.value = null;
  };
  caller.subscribe((signedIn) => signedIn === null && forgetUser());
}

function setCaller(signedIn: Caller): void {
  const before = caller.value;
  if (before?.name === signedIn.name && before.read_only === signedIn.read_only) return;
  if (before) forgetUser();
  caller.value = signedIn;
}

function forgetUser(): void {
  discardAll();
  forgetRemembered();
  announce("");
}
