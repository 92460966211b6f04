import { Download, Search } from "lucide-preact";
import { param } from "../address";
import type { Page, SlideCounts, SlideRow } from "../api/catalog";
import { useResource } from "../api/useResource";
import { count, words } from "../format";
import { exportLink, refine, searchFor } from "./query";

const COUNTS_REFRESH_MS = 5000;
// The menu's value for "No call". No class's name can hold this character.
const NO_CALL = "\0";

export function Filters({ page }: { page?: Page<SlideRow> }) {
  const counts = useResource<SlideCounts>("slides/counts", () => COUNTS_REFRESH_MS).data;
  const warning = param("warning");
  return (
    <div class="page-title filters">
      <h1>
        Slides <span class="muted">{page && count(page.total)}</span>
      </h1>
      <label class="search">
        <Search />
        <input
          type="search"
          aria-label="Search by name"
          placeholder="Search by name"
          value={param("search") ?? ""}
          onInput={(event) => searchFor(event.currentTarget.value)}
        />
      </label>
      <Filter
        label="Call"
        value={param("no_call") ? NO_CALL : param("call")}
        options={[
          ["", "Any call"],
          ...counted(counts?.calls, param("call"), (name) => name),
          ...counted(counts && { [NO_CALL]: counts.no_call }, NO_CALL, () => "No call"),
        ]}
        onChange={(call) =>
          refine(call === NO_CALL ? { call: null, no_call: "true" } : { call, no_call: null })
        }
      />
      <Filter
        label="Status"
        value={param("status")}
        options={[["", "Any status"], ...counted(counts?.statuses, param("status"), words)]}
        onChange={(status) => refine({ status })}
      />
      <Filter
        label="Warning"
        value={warning}
        options={[
          ["", "Warned or not"],
          ["any", "With a warning"],
          ...counted(counts?.warnings, warning === "any" ? null : warning, words),
        ]}
        onChange={(warning) => refine({ warning })}
      />
      <a
        class="button"
        href={exportLink()}
        download=""
        title="Every slide that matches, in this order, as CSV"
      >
        <Download /> Export
      </a>
    </div>
  );
}

type Option = [value: string, text: string];

/** An option for each counted value, and for `chosen` even if no slide has it: the menu would go blank. */
function counted(
  counts: Record<string, number> | undefined,
  chosen: string | null,
  name: (value: string) => string,
): Option[] {
  const slides = new Map(Object.entries(counts ?? {}));
  if (chosen && !slides.has(chosen)) slides.set(chosen, 0);
  return [...slides].map(([value, total]) => [
    value,
    counts ? `${name(value)} (${count(total)})` : name(value),
  ]);
}

interface FilterProps {
  label: string;
  value: string | null;
  options: Option[];
  onChange: (value: string) => void;
}

function Filter({ label, value, options, onChange }: FilterProps) {
  return (
    <select
      aria-label={label}
      class={value ? "active" : ""}
      value={value ?? ""}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {options.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}
