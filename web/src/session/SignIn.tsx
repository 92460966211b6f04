import { useState } from "preact/hooks";
import { Callout } from "../ui/Callout";
import logo from "../ui/logo.svg";
import { useTitle } from "../ui/useTitle";
import { signIn } from "./session";
import "./session.css";

export function SignIn({ problem }: { problem?: string }) {
  const [token, setToken] = useState("");
  const [error, setError] = useState<string>();
  const message = error ?? problem;
  useTitle("Sign in");

  const submit = (event: Event) => {
    event.preventDefault();
    signIn(token).catch((thrown: Error) => setError(thrown.message));
  };

  return (
    <main class="sign-in">
      <form onSubmit={submit}>
        <img src={logo} alt="" width={40} height={40} />
        <h1>Sign in to milscope</h1>
        <p class="muted">
          Open the link that <code>milscope up</code> printed, or paste a token from{" "}
          <code>milscope token</code>.
        </p>
        <label class="field">
          Token
          <input
            type="password"
            autocomplete="current-password"
            required
            value={token}
            onInput={(event) => setToken(event.currentTarget.value)}
          />
        </label>
        {message && <Callout tone="error">{message}</Callout>}
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
      <p class="muted">For research, not diagnosis.</p>
    </main>
  );
}
