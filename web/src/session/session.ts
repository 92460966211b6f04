/** Signing in trades a token for a cookie that scripts cannot read. The page keeps no token. */

import { computed } from "@preact/signals";
import type { Caller } from "../api/catalog";
import { type ApiError, caller, request } from "../api/http";
import { unsaved } from "../corrections/saving";
import { announce } from "../ui/Toast";
import { discardAll } from "../uploads/queue";
import { forgetRemembered } from "./remembered";

const REFUSED = "This token is not valid. It may be cut short, or it may have been revoked.";
const RECHECK_MS = 5000;
const SIGNING_OUT_KEY = `milscope.signing-out ${location.pathname}`;

const otherTabs = new BroadcastChannel(`milscope.session ${location.pathname}`);
let ending = Promise.resolve();

export const mayWrite = computed(() => caller.value?.read_only === false);
export const mayManage = computed(() => mayWrite.value && !caller.value?.projects);

/** Accepts a token, or the whole sign-in link that holds one. */
export async function signIn(tokenOrLink: string): Promise<void> {
  const token = new URLSearchParams(tokenOrLink.trim().split("#")[1]).get("token") ?? tokenOrLink.trim();
  if (!/^[ -~]+$/.test(token)) throw new Error(REFUSED);
  await endSession();
  const headers = { Authorization: `Bearer ${token}` };
  const signedIn = await request<Caller>("session", { method: "POST", headers }).catch((error: ApiError) => {
    throw error.status === 401 ? new Error(REFUSED) : error;
  });
  setCaller(signedIn);
}

/** Ask the service who is signed in. If nobody is, it answers 401, and `request` clears the caller. */
export async function checkSession(): Promise<void> {
  await endSession();
  const before = caller.value;
  const signedIn = await request<Caller>("session");
  if (caller.value === before) setCaller(signedIn);
}

/** The page closes at once. If the service cannot be told, this browser stays signed out until it can be. */
export async function signOut(): Promise<void> {
  localStorage.setItem(SIGNING_OUT_KEY, "true");
  ending = discardAll(); // before the session ends, because erasing a partial upload needs the cookie
  unsaved.value = [];
  caller.value = null;
  otherTabs.postMessage("signed out");
  location.replace("#/"); // the address may hold a search for a patient
  await endSession().catch(() => {});
}

/** Finish a signing out, if one was begun. Only the service can remove the cookie. */
function endSession(): Promise<void> {
  // In turn, or a late answer would remove the cookie of the next session.
  ending = ending
    .catch(() => {})
    .then(async () => {
      if (!localStorage.getItem(SIGNING_OUT_KEY)) return;
      await request("session", { method: "DELETE" }).catch((error: ApiError) => {
        if (error.status !== 401) throw error;
      });
      localStorage.removeItem(SIGNING_OUT_KEY);
    });
  return ending;
}

/** Close the page when its token is revoked or another tab signs out, and leave nothing for the next user. */
export function watchSession(): void {
  // An open slide makes no requests, so it would never hear that its token was revoked.
  const recheck = () => (caller.value ? checkSession() : endSession()).catch(() => {});
  setInterval(recheck, RECHECK_MS);
  document.addEventListener("visibilitychange", recheck);
  otherTabs.onmessage = () => {
    caller.value = null;
  };
  caller.subscribe((signedIn) => signedIn === null && forgetUser());
}

function setCaller(signedIn: Caller): void {
  const before = caller.value;
  if (JSON.stringify(before) === JSON.stringify(signedIn)) return;
  if (before && (before.name !== signedIn.name || before.read_only !== signedIn.read_only)) forgetUser();
  caller.value = signedIn;
}

function forgetUser(): void {
  discardAll();
  forgetRemembered();
  announce("");
}
