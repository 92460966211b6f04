import { useLayoutEffect, useState } from "preact/hooks";
import { type ApiError, isRefusal, request, revision } from "./http";

const RETRY_MS = 3000;

export interface Resource<Body> {
  data?: Body;
  error?: ApiError;
  /** The last answer, even if it was to an earlier URL: a list shows it while the next one loads. */
  latest?: Body;
}

/**
 * Fetch JSON from `url`, unless it is null. An outage is retried until it ends.
 * With `refreshMs` the resource is live: it is fetched again after that delay (never, if that is null)
 * and after every change made from this page.
 */
export function useResource<Body>(
  url: string | null,
  refreshMs?: (data: Body) => number | null,
): Resource<Body> {
  const [state, setState] = useState<Resource<Body> & { url?: string }>({});

  // A plain effect would wait a frame before each of the requests that lead to the first picture.
  useLayoutEffect(() => {
    if (url === null) return;
    const abort = new AbortController();
    let timer: number | undefined;
    const load = async () => {
      let delayMs: number | null | undefined;
      try {
        const data = await request<Body>(url, { signal: abort.signal });
        if (abort.signal.aborted) return;
        setState({ url, data, latest: data });
        delayMs = refreshMs?.(data);
      } catch (thrown) {
        if (abort.signal.aborted) return;
        const error = thrown as ApiError;
        setState((old) => ({ ...(old.url === url && !isRefusal(error) && old), url, error }));
        delayMs = isRefusal(error) ? null : RETRY_MS;
      }
      // Browsers hold animation frames back in a hidden tab, which therefore does not poll.
      if (delayMs) timer = setTimeout(() => requestAnimationFrame(load), delayMs);
    };
    load();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [url, refreshMs && revision.value]);

  return state.url === url ? state : { latest: state.latest };
}
