/** What the service says of cohorts, and of the studies that run on them. */

export type {
  Cohort,
  CohortRow,
  CohortSlide,
  Column,
  LabelChange,
  PairedComparison,
  Score,
  Study,
  StudySlide,
  StudySummary,
  TableOptions,
} from "./types";

export type StudyKind = "train" | "evaluate" | "analyse" | "distil";
