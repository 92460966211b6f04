import "@fontsource-variable/inter/wght.css";
import "./ui/base.css";
import "./ui/controls.css";
import "./ui/panels.css";
import { render } from "preact";
import { App } from "./App";
import { followAddressBar } from "./address";
import { watchSession } from "./session/session";

followAddressBar();
watchSession();
render(<App />, document.getElementById("app") as HTMLElement);
