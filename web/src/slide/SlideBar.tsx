import { ArrowLeft, ChevronDown, ChevronUp, Keyboard, Link } from "lucide-preact";
import { useState } from "preact/hooks";
import { currentLink, setParams } from "../address";
import { Choice } from "../ui/Choice";
import { IconButton } from "../ui/IconButton";
import { announce } from "../ui/Toast";
import { TopBar } from "../ui/TopBar";
import { useKeys } from "../ui/useKeys";
import type { Analysis } from "./analysis";
import { Downloads } from "./Downloads";
import { KeysDialog } from "./KeysDialog";
import { lastList } from "./lastList";

const VIEWS = [
  { value: "", text: "Slide" },
  { value: "branches", text: "Branches" },
  { value: "correct", text: "Correct" },
];

interface Props {
  slideId: string;
  name?: string;
  analysis?: Analysis;
  view: string;
}

export function SlideBar({ slideId, name, analysis, view }: Props) {
  const [showsKeys, setShowsKeys] = useState(false);
  const hasBranches = !!analysis?.result.branches.length;
  useKeys({
    "?": () => setShowsKeys(true),
    b: () => setParams({ view: hasBranches && view !== "branches" ? "branches" : null }),
    c: () => setParams({ view: view !== "correct" ? "correct" : null }),
  });

  return (
    <TopBar
      tools={
        <>
          {analysis && <Downloads analysis={analysis} />}
          <IconButton icon={Link} label="Copy a link to this view" onClick={copyLink} />
          <IconButton icon={Keyboard} label="Keyboard shortcuts" onClick={() => setShowsKeys(true)} />
          {showsKeys && <KeysDialog onClose={() => setShowsKeys(false)} />}
        </>
      }
    >
      <a class="back" href={lastList.value.link}>
        <ArrowLeft /> <span class="clipped">{lastList.value.title}</span>
      </a>
      <h1 class="clipped" title={name}>
        {name ?? "Slide"}
      </h1>
      <Neighbours slideId={slideId} />
      <Choice
        label="View"
        options={VIEWS.filter(({ value }) => hasBranches || value !== "branches")}
        value={view}
        onChange={(chosen) => setParams({ view: chosen })}
      />
    </TopBar>
  );
}

/** Steps through the list that the user came from. */
function Neighbours({ slideId }: { slideId: string }) {
  const { slides } = lastList.value;
  const place = slides.findIndex(({ id }) => id === slideId);
  const [previous, next] = place < 0 ? [] : [slides[place - 1]?.link, slides[place + 1]?.link];
  const open = (link?: string) => () => link && location.assign(link);
  useKeys({ k: open(previous), j: open(next) });

  if (!previous && !next) return null;
  return (
    <div class="tools">
      <IconButton icon={ChevronUp} label="Previous slide" disabled={!previous} onClick={open(previous)} />
      <span>
        {place + 1} of {slides.length}
      </span>
      <IconButton icon={ChevronDown} label="Next slide" disabled={!next} onClick={open(next)} />
    </div>
  );
}

async function copyLink(): Promise<void> {
  try {
    await navigator.clipboard.writeText(currentLink());
    announce("Link copied. It opens this view for anyone who is signed in.");
  } catch {
    announce("The browser does not let this page copy. The address bar holds the link to this view.");
  }
}
