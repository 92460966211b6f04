import type { SlideRow } from "../api/catalog";
import type { CohortRow } from "../api/cohorts";
import { change } from "../api/http";
import { useResource } from "../api/useResource";
import { ActionDialog } from "../ui/actions";
import { Callout } from "../ui/Callout";
import { Loading } from "../ui/Placeholder";
import { announce } from "../ui/Toast";

export function DeleteDialog({ slide, onClose }: { slide: SlideRow; onClose: () => void }) {
  const { data: cohorts, error } = useResource<CohortRow[]>(`slides/${slide.id}/cohorts`);
  const confirm = async () => {
    await change("DELETE", `slides/${slide.id}`);
    announce(`Deleted ${slide.name}`);
  };

  return (
    <ActionDialog title="Delete this slide?" verb="Delete" isDanger action={confirm} onClose={onClose}>
      <p>
        <strong>{slide.name}</strong>, its annotations and all its results will be removed from milscope. This
        cannot be undone.
        {slide.source === "registered" && " The file on the server’s disk is left as it is."}
      </p>
      {!cohorts && !error && <Loading what="the cohorts that use it" />}
      {!!cohorts?.length && (
        <Callout tone="warning">
          {`It is used by ${cohorts.length > 1 ? "the cohorts" : "the cohort"} ${cohorts.map(({ name }) => `“${name}”`).join(", ")}. New runs will leave it out. Earlier runs lose its result, and keep their scores.`}
        </Callout>
      )}
    </ActionDialog>
  );
}
