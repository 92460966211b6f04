/** Opens a slide in a viewer, says what could not be loaded, and tries again until it can be. */

import type OpenSeadragon from "openseadragon";
import { ApiError, isRefusal, request } from "../api/http";
import type { Viewer } from "./deepZoom";

const RETRY_MS = 2000;

/** Open the slide. `report` gets the reason for as long as that fails. */
export function openSlide(viewer: Viewer, url: string, report: (reason?: string) => void): void {
  // OpenSeadragon takes a string for the address of a description, which its types do not say.
  const open = () => viewer.isDestroyed() || viewer.open(url as never);
  viewer.addHandler("open", () => report());
  viewer.addHandler("open-failed", async () => {
    const error = await errorAt(url);
    report(error?.message);
    if (!isRefusal(error)) setTimeout(open, RETRY_MS);
  });
  open();
}

/**
 * Where a sharp picture fails to load, OpenSeadragon enlarges a coarse one in silence, and never asks again.
 * `report` gets the reason for as long as some of the view is blurred like that.
 */
export function retryFailedPictures(viewer: Viewer, report?: (reason?: string) => void): void {
  const failed = new Set<OpenSeadragon.Tile>();
  let timer: number | undefined;
  let isTroubled = false;

  const retry = () => {
    clearTimeout(timer);
    if (viewer.isDestroyed() || !isTroubled) return;
    const image = viewer.world.getItemAt(0);
    if (failed.size === 0 && image.getFullyLoaded()) {
      isTroubled = false;
      return report?.();
    }
    for (const tile of failed) tile.exists = true;
    failed.clear();
    image.update(true); // asks again for those that the view still needs
    timer = setTimeout(retry, RETRY_MS);
  };

  viewer.addHandler("animation-finish", retry);
  viewer.addHandler("tile-load-failed", async ({ tile }) => {
    if (!isTroubled) report?.("Trying again.");
    isTroubled = true;
    if (failed.add(tile).size > 1) return;
    const error = await errorAt(tile.getUrl());
    if (!isTroubled) return;
    if (error) report?.(error.message);
    clearTimeout(timer);
    // A damaged part of the file stays damaged, so it is asked for again only when the view moves.
    if (!isRefusal(error)) timer = setTimeout(retry, RETRY_MS);
  });
}

/** Ask again, because OpenSeadragon drops the answer that says what is wrong. */
function errorAt(url: string): Promise<ApiError | undefined> {
  // Any other error comes from reading a good answer, which is a picture or XML, as JSON.
  return request<undefined>(url).catch((error) => (error instanceof ApiError ? error : undefined));
}
