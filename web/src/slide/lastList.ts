import { remembered } from "../session/remembered";

export interface SlideList {
  title: string;
  link: string;
  slides: { id: string; link: string }[];
}

/** The list as it was last seen, so that a slide can lead back to it and on to its neighbours. */
export const lastList = remembered<SlideList>("list", { title: "Slides", link: "#/", slides: [] });
