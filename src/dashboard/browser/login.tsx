import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { type ApiError, token } from './api';
import { Alert } from './widgets';

export function Login({ error, onSubmit }: { error: ApiError; onSubmit: () => void }): VNode {
  const [text, setText] = useState('');
  // The refusal that was on show when a token was sent is not about that token.
  const [answered, setAnswered] = useState<ApiError>();
  const submit = (event: Event): void => {
    event.preventDefault();
    // No token has other characters, and a header cannot carry all of them.
    token.set(text.trim().replace(/[^!-~]/g, ' '));
    setAnswered(error);
    onSubmit();
  };
  return (
    <form class="card login" onSubmit={submit}>
      <h1>Sign in</h1>
      <p class="muted">Enter the token that this dashboard was started with.</p>
      <input
        type="password"
        aria-label="Token"
        placeholder="Token"
        autocomplete="current-password"
        required
        autofocus
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      {token.get() !== null && error !== answered && <Alert>That is not the token.</Alert>}
      <button class="primary">Sign in</button>
    </form>
  );
}
