import { Download, Search } from "lucide-preact";
import { param } from "../address";
import type { Page, SlideCounts, SlideRow } from "../api/catalog";
import { useResource } from "../api/useResource";
import { count, words } from "../format";
import { exportLink, refine } from "./query";

const COUNTS_REFRESH_MS = 5000;
// Holds a character that no class name does.
const NO_CALL = "\0";

export function Filters({ page }: { page?: Page<SlideRow> }) {
  const counts = useResource<SlideCounts>("slides/counts", () => COUNTS_REFRESH_MS).data;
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
          onInput={(event) => refine({ search: event.currentTarget.value })}
        />
      </label>
      <Filter
        label="Call"
        value={param("no_call") ? NO_CALL : param("call")}
        options={[
          ["", "Any call"],
          ...counted(counts?.calls, (name) => name),
          ...counted({ [NO_CALL]: counts?.no_call ?? 0 }, () => "No call"),
        ]}
        onChange={(call) =>
          refine(call === NO_CALL ? { call: null, no_call: "true" } : { call, no_call: null })
        }
      />
      <Filter
        label="Status"
        value={param("status")}
        options={[["", "Any status"], ...counted(counts?.statuses, words)]}
        onChange={(status) => refine({ status })}
      />
      <Filter
        label="Warning"
        value={param("warning")}
        options={[["", "Warned or not"], ["any", "With a warning"], ...counted(counts?.warnings, words)]}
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

function counted(counts: Record<string, number> | undefined, name: (value: string) => string): Option[] {
  return Object.entries(counts ?? {}).map(([value, slides]) => [value, `${name(value)} (${count(slides)})`]);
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
