/** Requests to the service. Every URL is relative, so that the page works under a path prefix. */

import { computed, signal } from "@preact/signals";
import { keptInTab } from "../session/remembered";
import type { Caller } from "./catalog";

/** Who is signed in: undefined until the service has said, null for nobody. */
export const caller = signal<Caller | null | undefined>(undefined);

export const DEFAULT_PROJECT = "default";
export const chosenProject = keptInTab("project", "");

/** The project that this tab lists and adds to. There is none unless the token reaches several. */
export const project = computed(() => {
  const choices = caller.value?.choices;
  return choices?.includes(chosenProject.value) ? chosenProject.value : choices?.[0];
});

export function inProject(url: string, name = project.value): string {
  if (!name || /[?&]project=/.test(url)) return url;
  return `${url}${url.includes("?") ? "&" : "?"}project=${encodeURIComponent(name)}`;
}

/** Counts the changes made from this page, so that lists refresh at once. */
export const revision = signal(0);

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }

  /** The error for an answer that should hold problem details, or may be a proxy's own page. */
  static from(status: number, body: string): ApiError {
    try {
      const { detail } = JSON.parse(body);
      if (typeof detail === "string") return new ApiError(detail, status);
    } catch {}
    return new ApiError(`The service answered with status ${status}. Try again in a moment.`, status);
  }
}

/** Whether asking again would get the same answer. */
export function isRefusal(error?: ApiError): boolean {
  return !!error && error.status >= 400 && error.status < 500;
}

export const UNREACHABLE = "The service cannot be reached. Check that it is running and that you are online.";

export async function request<Body>(url: string, init?: RequestInit): Promise<Body> {
  const response = await fetch(inProject(url, project.peek()), init).catch(() => {
    throw new ApiError(UNREACHABLE, 0);
  });
  if (response.status === 401) caller.value = null;
  if (!response.ok) throw ApiError.from(response.status, await response.text());
  return response.status === 204 ? (undefined as Body) : response.json();
}

/** A file or a form is sent as it is, and any other body as JSON. */
export async function change<Body>(
  method: "POST" | "PATCH" | "DELETE",
  url: string,
  body?: object,
): Promise<Body> {
  const content =
    body instanceof Blob || body instanceof FormData
      ? { body }
      : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const answer = await request<Body>(url, { method, ...content });
  revision.value++;
  return answer;
}
