import { useLayoutEffect } from "preact/hooks";
import { path } from "../address";
import { caller, chosenProject, DEFAULT_PROJECT, project } from "../api/http";
import { useResource } from "../api/useResource";
import "./projects.css";

/** The menu of projects, for a token that reaches several. */
export function ProjectChoice() {
  const choose = (name: string) => {
    location.hash = path.value.match(/^\/\w*/)?.[0] ?? "/"; // a cohort's page belongs to the last project
    chosenProject.value = name;
  };
  if (!project.value) return null;
  return (
    <select
      class="project-choice"
      aria-label="Project"
      value={project.value}
      onChange={(event) => choose(event.currentTarget.value)}
    >
      {caller.value?.choices?.map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
}

/** A link may lead to a slide or a cohort of another project, whose models and lists are then the right ones. */
export function FollowProject() {
  const owned = project.value && path.value.match(/^\/((?:slides|cohorts)\/\w+)/)?.[1];
  const { data } = useResource<{ project?: string }>(owned || null);
  useLayoutEffect(() => {
    if (data) chosenProject.value = data.project ?? DEFAULT_PROJECT;
  }, [data]);
  return null;
}
