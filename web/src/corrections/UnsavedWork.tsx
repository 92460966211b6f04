import { count } from "../format";
import { writeBox } from "../geometry";
import { Callout } from "../ui/Callout";
import { surroundings } from "./painting";
import { labelText } from "./questions";
import { drop, saveAnyway, type UnsavedEdit, unsaved } from "./saving";
import "./corrections.css";

/** The oldest edit that could not be saved, and what the user can do about it. It shows on every page. */
export function UnsavedWork() {
  const edit = unsaved.value.find(({ failure }) => failure);
  if (!edit?.failure) return null;
  const { kind, message } = edit.failure;
  const box = surroundings([...edit.add, ...edit.remove]);
  const advice = {
    outage: "It is kept in this tab, and is saved as soon as it can be.",
    clash: "Look at theirs, and decide whether yours still holds.",
    refusal: "",
  };
  return (
    <section class="unsaved-work" aria-label="Unsaved work">
      <h2>{count(unsaved.value.length, "change")} not saved</h2>
      <Callout tone="error">{`${describe(edit)} was not saved. ${message} ${advice[kind]}`}</Callout>
      <div>
        <a href={`#/slides/${edit.slideId}?view=correct&box=${box ? writeBox(box) : ""}`}>Show it</a>
        {kind !== "outage" && (
          <button type="button" onClick={() => saveAnyway(edit)}>
            {kind === "clash" ? "Save mine anyway" : "Try again"}
          </button>
        )}
        <button type="button" onClick={() => drop(edit)}>
          Drop mine
        </button>
      </div>
    </section>
  );
}

function describe({ add: [added], remove: [removed] }: UnsavedEdit): string {
  return `Your ${added ? "mark" : "removal of"} “${labelText((added ?? removed)?.label ?? "")}”`;
}
