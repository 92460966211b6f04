import type { Cohort, Column, TableOptions } from "../api/cohorts";
import { count } from "../format";
import { mayWrite } from "../session/session";
import { MenuField, type MenuOption, plainOptions } from "../ui/fields";
import { Prose } from "../ui/Prose";

const TASKS = { classes: "Classes", grade: "Grades, in an order", number: "A number", survival: "Survival" };
const AUTOMATIC: MenuOption = ["", "Automatic"];
const NONE: MenuOption = ["none", "None"];
const MOST_EVENT_VALUES = 4;

interface Props {
  cohort: Cohort;
  onChange: (options: Partial<TableOptions>) => void;
}

/** What the cohort predicts, and which of the table's columns mean what. */
export function TargetCard({ cohort, onChange }: Props) {
  const { options, columns, target } = cohort;
  const task = options.task ?? cohort.task;
  const headings = plainOptions(columns.map(({ heading }) => heading));
  const unlisted: MenuOption = [target ?? "", target ?? "Choose a column"]; // a time may be in two columns
  const menu = (label: string, name: keyof TableOptions, choices: MenuOption[]) => (
    <MenuField
      label={label}
      value={String(options[name] ?? "")}
      options={choices}
      onChange={(value) => onChange({ [name]: value || null })}
    />
  );

  return (
    <section class="card target" aria-label="What to predict">
      <fieldset disabled={!mayWrite.value}>
        <MenuField
          label="Target"
          value={target ?? ""}
          options={[
            ...(columns.some(({ heading }) => heading === target) ? [] : [unlisted]),
            ...columns.map(described),
          ]}
          onChange={(heading) => onChange({ target: heading, task: null, event: null })}
        />
        <MenuField
          label="Task"
          value={task ?? ""}
          options={[...(task ? [] : [AUTOMATIC]), ...Object.entries(TASKS)]}
          onChange={(chosen) => onChange({ task: chosen as TableOptions["task"], event: null })}
        />
        {task === "survival" && menu("Event", "event", [AUTOMATIC, ...columns.flatMap(asEvents)])}
        <ul class="classes" aria-label="Classes">
          {Object.entries(cohort.classes).map(([name, slides]) => (
            <li key={name} class="badge outlined">
              {name} <span class="muted">{count(slides)}</span>
            </li>
          ))}
        </ul>
      </fieldset>
      <details>
        <summary>Other columns</summary>
        <fieldset disabled={!mayWrite.value}>
          {menu("Slide column", "slide_column", [AUTOMATIC, ...headings])}
          {menu("Patient column", "patient_column", [AUTOMATIC, ...headings])}
          {menu("Site column", "site_column", [AUTOMATIC, NONE, ...headings])}
          {menu("Split column", "split_column", [AUTOMATIC, NONE, ...headings])}
          {menu("Keep together", "group_by", [["", "Each patient"], ...headings])}
          {menu("One sample is", "per", [AUTOMATIC, ["slide", "A slide"], ["patient", "A patient"]])}
        </fieldset>
      </details>
      {cohort.notes.map((note) => (
        <p key={note} class="caption">
          <Prose text={note} />
        </p>
      ))}
    </section>
  );
}

/** A heading with a taste of its values. */
function described({ heading, values, distinct }: Column): MenuOption {
  const first = Object.keys(values).slice(0, 3);
  return [heading, `${heading} (${[...first, ...(distinct > first.length ? ["…"] : [])].join(", ")})`];
}

/** A column of few values may hold the event, in the usual coding or as any one of them. */
function asEvents({ heading, values, distinct }: Column): MenuOption[] {
  const byValue = distinct > MOST_EVENT_VALUES ? [] : Object.keys(values);
  return [
    [heading, heading],
    ...byValue.map((value): MenuOption => [`${heading}=${value}`, `${heading} is ${value}`]),
  ];
}
