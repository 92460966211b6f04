import { enqueue } from "../uploads/queue";

// Each new slide is analysed with the default model. That waits for studies, whose priority is -1.
const AFTER_STUDIES = -2;

/** Kinds of spreadsheet that the service cannot read count too, so that it says how to save them. */
export function isTable({ name }: File): boolean {
  return /\.(csv|tsv|txt|xls[xmb]?|ods|numbers)$/i.test(name);
}

export function uploadSlides(files: File[]): void {
  const options = {
    model: "",
    precision: "exact",
    priority: AFTER_STUDIES,
    detect_tissue: true,
    quality_checks: true,
  } as const;
  for (const file of files) enqueue(file, options);
}
