import { ArrowLeft, Camera, ChevronDown, ChevronUp, Keyboard, Link } from "lucide-preact";
import { useState } from "preact/hooks";
import { currentLink, setParams } from "../address";
import { downloadView } from "../snapshot/snapshot";
import { Choice } from "../ui/Choice";
import { IconButton } from "../ui/IconButton";
import { announce } from "../ui/Toast";
import { TopBar } from "../ui/TopBar";
import { useKeys } from "../ui/useKeys";
import type { Analysis } from "./analysis";
import { Downloads } from "./Downloads";
import { KeysDialog } from "./KeysDialog";
import { lastList } from "./lastList";
import { availableViews, currentView, viewKeys } from "./views";

interface Props {
  slideId: string;
  name?: string;
  analysis?: Analysis;
}

export function SlideBar({ slideId, name, analysis }: Props) {
  const [showsKeys, setShowsKeys] = useState(false);
  useKeys({ "?": () => setShowsKeys(true), ...viewKeys(analysis) });

  return (
    <TopBar
      tools={
        <>
          {analysis && <Downloads analysis={analysis} />}
          {analysis && name && (
            <IconButton
              icon={Camera}
              label="Save this view as a picture"
              onClick={() => downloadView(name)}
            />
          )}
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
        options={availableViews(analysis)}
        value={currentView(analysis)}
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
