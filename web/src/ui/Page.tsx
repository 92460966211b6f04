import type { ComponentChildren } from "preact";
import { caller, project } from "../api/http";
import { ProjectChoice } from "../projects/ProjectChoice";
import { remembered } from "../session/remembered";
import { mayManage, mayWrite } from "../session/session";
import logo from "./logo.svg";
import { TopBar } from "./TopBar";
import { useTitle } from "./useTitle";
import "./page.css";

/** The list of slides with the filters and the order that it was last seen with. */
export const slidesLink = remembered("slides-link", "#/");

interface Props {
  section: "Slides" | "Cohorts" | "Models" | "Projects";
  title?: string;
  children: ComponentChildren;
}

/** The frame of every page except a slide's: the top bar, with links to the sections. */
export function Page({ section, title, children }: Props) {
  useTitle(title ?? section);
  const hasProjects = mayManage.value && (project.value || section === "Projects");
  const links = {
    Slides: slidesLink.value,
    Cohorts: "#/cohorts",
    Models: "#/models",
    ...(hasProjects && { Projects: "#/projects" }),
  };
  return (
    <>
      <TopBar tools={<Identity />}>
        <a class="brand" href="#/">
          <img src={logo} alt="" width={28} height={28} /> milscope
        </a>
        <nav class="sections" aria-label="Sections">
          {Object.entries(links).map(([name, link]) => (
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
      <ProjectChoice />
      <a href="docs">API</a>
      <span class="identity clipped">
        {mayManage.value ? (
          <a href="#/projects" title="Projects and tokens">
            {caller.value?.name}
          </a>
        ) : (
          caller.value?.name
        )}
        {!mayWrite.value && " · read-only"}
      </span>
    </>
  );
}
