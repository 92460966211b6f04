/** What the service says of slides and jobs. Only the fields that the page reads are listed. */

import type { ModelCard, Notice, Result } from "./results";

export type Status = "queued" | "running" | "succeeded" | "failed" | "cancelled";

export interface JobOptions {
  model: string;
  precision: string;
  priority: number;
  mpp?: number;
}

export interface Summary {
  prediction: string | null;
  probability: number | null;
  probability_of: string | null;
  value?: number | null;
  risk?: number | null;
  target?: string | null;
  held_out?: Result["held_out"];
  tile_count: number;
  warnings: Notice[];
}

export interface JobRow {
  id: string;
  slide_id: string;
  status: Status;
  progress: { stage: string; done: number; total: number };
  error: Notice | null;
  waiting: Notice | null;
  model: string;
  mpp: number | null;
  precision: string;
  priority: number;
  created_at: string;
  summary: Summary | null;
}

export interface Job extends JobRow {
  result: Result | null;
}

export interface SlideRow {
  id: string;
  name: string;
  source: "uploaded" | "registered";
  size_bytes: number;
  created_at: string;
  job: JobRow;
}

export interface Page<Item> {
  items: Item[];
  total: number;
  offset: number;
}

export interface SlideCounts {
  total: number;
  statuses: Partial<Record<Status, number>>;
  calls: Record<string, number>;
  no_call: number;
  warnings: Record<string, number>;
}

export interface Models {
  items: ModelCard[];
  default: string;
}

export interface Caller {
  name: string;
  read_only: boolean;
}

export function isActive(job: JobRow): boolean {
  return job.status === "queued" || job.status === "running";
}

export function needsPixelSize(job: JobRow): boolean {
  return job.error?.code === "mpp_unknown";
}
