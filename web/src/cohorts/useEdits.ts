import { useRef, useState } from "preact/hooks";
import type { Cohort, LabelChange, TableOptions } from "../api/cohorts";
import { change, revision } from "../api/http";
import { announceError } from "../ui/Toast";

export type Edits = ReturnType<typeof useEdits>;

/**
 * Changes to a cohort, sent one after another so that each knows the revision that the last one made.
 * A label is refused if someone else has changed the cohort since this page showed it.
 */
export function useEdits(cohort: Cohort) {
  const newest = useRef(cohort);
  const [, setAnswer] = useState<Cohort>();
  const pending = useRef<Promise<boolean>>(undefined);
  if (cohort.revision >= newest.current.revision) newest.current = cohort;

  /** Resolves to whether the change was saved. */
  const send = (path: string, body: () => object): Promise<boolean> => {
    const sent = Promise.resolve(pending.current).then(async () => {
      try {
        newest.current = await change<Cohort>("PATCH", `cohorts/${cohort.id}${path}`, body());
        setAnswer(newest.current);
        return true;
      } catch (error) {
        announceError(error as Error);
        revision.value++; // to show the cohort as it is now
        return false;
      } finally {
        if (pending.current === sent) pending.current = undefined;
      }
    });
    pending.current = sent;
    return sent;
  };

  return {
    /** With the changes that have been saved, which the page's own copy may lack for a moment. */
    cohort: newest.current,
    setOptions: (options: Partial<TableOptions>) => send("", () => options),
    correct: (labels: LabelChange[]) =>
      send("/labels", () => ({ labels, revision: newest.current.revision })),
    /** The cohort once the changes under way are saved, or undefined if the last one is refused. */
    settled: async () => ((await (pending.current ?? true)) ? newest.current : undefined),
  };
}
