/** Where the user looks. It keeps its viewers in step with each other and with the address. */

import { signal } from "@preact/signals";
import OpenSeadragon from "openseadragon";
import { useEffect, useMemo } from "preact/hooks";
import { param, setParams } from "../address";
import { type Box, writeBox } from "../geometry";
import { fitBox, type Viewer, visibleSlide } from "./deepZoom";

interface Pose {
  x: number;
  y: number;
  zoom: number;
}

export class Camera {
  /** Screen pixels per image pixel; null until a viewer has opened the slide. */
  readonly scale = signal<number | null>(null);
  /** How many of its viewers show enlarged pictures in place of sharp ones. */
  readonly blurredViewers = signal(0);
  /** Whether a drag lays the ruler. */
  readonly isMeasuring = signal(false);
  private readonly viewers = new Set<Viewer>();
  private pose?: Pose;
  /** The address's `box`, and the pose that stands for it. */
  private linked: { box: string | null; pose?: Pose } = { box: null };

  join(viewer: Viewer): void {
    this.viewers.add(viewer);
    if (this.pose) adopt(viewer, this.pose);
    else this.jumpTo(param("box"));
    viewer.addHandler("viewport-change", () => this.follow(viewer));
    viewer.addHandler("animation-finish", () => this.link(viewer));
    viewer.addHandler("resize", () => {
      // OpenSeadragon goes on to set a zoom of its own, which would crop the area that the address names.
      const isAtRest = isSame(poseOf(viewer), poseOf(viewer, "target"));
      if (isAtRest) queueMicrotask(() => this.fit(this.linked.box));
    });
    viewer.addHandler("before-destroy", () => this.viewers.delete(viewer));
  }

  /** Returns what takes the count back. */
  countAsBlurred(): () => void {
    this.blurredViewers.value++;
    return () => void this.blurredViewers.value--;
  }

  show(box: Box): void {
    if (this.first) fitBox(this.first, box, false);
  }

  showAll(): void {
    this.first?.viewport.goHome();
  }

  zoomBy(factor: number): void {
    this.first?.viewport.zoomBy(factor).applyConstraints();
  }

  zoomTo(scale: number): void {
    const viewport = this.first?.viewport;
    viewport?.zoomTo(viewport.imageToViewportZoom(scale)).applyConstraints();
  }

  /** Show a box as the address writes it, unless it is the one that this camera wrote. */
  jumpTo(box: string | null): void {
    if (!this.linked.pose || box !== this.linked.box) this.fit(box);
  }

  private fit(box: string | null): void {
    const [x = 0, y = 0, width = 0, height = 0] = box?.split(",").map(Number) ?? [];
    const isArea = width > 0 && height > 0 && Number.isFinite(x + y + width + height);
    for (const viewer of this.viewers) {
      if (isArea) fitBox(viewer, { x, y, width, height }, true);
      else viewer.viewport.goHome(true);
    }
    if (!this.first) return;
    this.follow(this.first);
    this.linked = { box, pose: this.pose };
  }

  private get first(): Viewer | undefined {
    return this.viewers.values().next().value;
  }

  private follow(leader: Viewer): void {
    const pose = poseOf(leader);
    this.scale.value = leader.viewport.viewportToImageZoom(pose.zoom);
    if (isSame(pose, this.pose)) return;
    this.pose = pose;
    for (const viewer of this.viewers) if (viewer !== leader) adopt(viewer, pose);
  }

  private link(viewer: Viewer): void {
    if (isSame(poseOf(viewer), this.linked.pose)) return;
    this.linked = { box: writeBox(visibleSlide(viewer)), pose: poseOf(viewer) };
    setParams({ box: this.linked.box });
  }
}

export function useCamera(): Camera {
  const camera = useMemo(() => new Camera(), []);
  const box = param("box");
  useEffect(() => camera.jumpTo(box), [box]);
  return camera;
}

function poseOf({ viewport }: Viewer, when: "now" | "target" = "now"): Pose {
  const { x, y } = viewport.getCenter(when === "now");
  return { x, y, zoom: viewport.getZoom(when === "now") };
}

function adopt({ viewport }: Viewer, { x, y, zoom }: Pose): void {
  viewport.zoomTo(zoom, undefined, true).panTo(new OpenSeadragon.Point(x, y), true);
}

function isSame(a: Pose, b?: Pose): boolean {
  return !!b && Math.hypot(a.x - b.x, a.y - b.y, a.zoom / b.zoom - 1) < 1e-9;
}
