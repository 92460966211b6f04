import "@fontsource-variable/inter/wght.css";
import "./ui/base.css";
import "./ui/controls.css";
import "./ui/panels.css";
import { render } from "preact";
import { App } from "./App";
import { followAddressBar } from "./address";
import { keepSaving } from "./corrections/saving";
import { watchSession } from "./session/session";

followAddressBar();
watchSession();
keepSaving();
render(<App />, document.getElementById("app") as HTMLElement);
