import type { ComponentChildren } from "preact";
import { caller } from "../api/http";
import { mayWrite } from "../session/session";
import logo from "./logo.svg";
import { TopBar } from "./TopBar";
import { useTitle } from "./useTitle";
import "./page.css";

const SECTIONS = { Slides: "#/", Cohorts: "#/cohorts", Models: "#/models" };

interface Props {
  section: keyof typeof SECTIONS;
  title?: string;
  children: ComponentChildren;
}

/** The frame of every page but a slide's, with the way to the others. */
export function Page({ section, title, children }: Props) {
  useTitle(title ?? section);
  return (
    <>
      <TopBar tools={<Identity />}>
        <a class="brand" href="#/">
          <img src={logo} alt="" width={28} height={28} /> milscope
        </a>
        <nav class="sections" aria-label="Sections">
          {Object.entries(SECTIONS).map(([name, link]) => (
            <a key={name} href={link} aria-current={name === section ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
      </TopBar>
      <main class="page">{children}</main>
    </>
  );
}

function Identity() {
  return (
    <>
      <a href="docs">API</a>
      <span class="identity clipped">
        {caller.value?.name}
        {!mayWrite.value && " · read-only"}
      </span>
    </>
  );
}
