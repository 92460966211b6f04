import { useRef } from "preact/hooks";
import type { Cohort, LabelChange, TableOptions } from "../api/cohorts";
import { change, revision } from "../api/http";
import { announceError } from "../ui/Toast";

/**
 * Changes to a cohort, sent one after another so that each knows the revision that the last one made.
 * A label is refused if someone else has changed the cohort since this page showed it.
 */
export function useEdits(cohort: Cohort) {
  const known = useRef(0);
  const last = useRef<Promise<unknown>>(Promise.resolve());
  known.current = Math.max(known.current, cohort.revision);

  /** Resolves to whether the change was saved. */
  const send = (path: string, body: () => object): Promise<boolean> => {
    const sent = last.current.then(async () => {
      try {
        known.current = (await change<Cohort>("PATCH", `cohorts/${cohort.id}${path}`, body())).revision;
        return true;
      } catch (error) {
        announceError(error as Error);
        revision.value++; // to show the cohort as it is now
        return false;
      }
    });
    last.current = sent;
    return sent;
  };

  return {
    setOptions: (options: Partial<TableOptions>) => send("", () => options),
    correct: (labels: LabelChange[]) => send("/labels", () => ({ labels, revision: known.current })),
  };
}
