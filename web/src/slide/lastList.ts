import { signal } from "@preact/signals";

export interface SlideList {
  title: string;
  link: string;
  slides: { id: string; link: string }[];
}

/** The list as it was last seen, so that a slide can lead back to it and on to its neighbours. */
export const lastList = signal<SlideList>({ title: "Slides", link: "#/", slides: [] });
