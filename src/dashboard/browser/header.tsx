import type { VNode } from 'preact';
import { token } from './api';
import type { Polled } from './polling';
import { link, type Route } from './route';
import { Icon } from './widgets';

const THEME_KEY = 'hiqueue-theme';

export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_KEY) ?? '';
}

/** Changing back to the system's theme goes back to following the system. */
function switchTheme(): void {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  if (localStorage.getItem(THEME_KEY) === other) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, other);
  applyTheme();
}

function signOut(): void {
  token.forget();
  location.reload();
}

export function Header({ live, error, route }: Polled & { route: Route }): VNode {
  const onWorkers = route.queue === undefined && route.tab === 'workers';
  return (
    <header>
      <div>
        <a class="brand" href={link({})}>
          <Icon name="logo" />
          <span>hiqueue</span>
        </a>
        {live && (
          <nav aria-label="Sections">
            <a href={link({})} aria-current={!onWorkers}>
              Queues
            </a>
            <a href={link({ tab: 'workers' })} aria-current={onWorkers}>
              Workers
            </a>
          </nav>
        )}
        <div class="buttons">
          {live?.readOnly && <span class="badge">Read-only</span>}
          {live && (
            <span class={`address key ${error ? 'dead' : 'active'}`} title={live.address}>
              {live.address}
            </span>
          )}
          {live && token.get() !== null && (
            <button class="quiet" onClick={signOut}>
              Sign out
            </button>
          )}
          <button
            class="quiet"
            title="Switch theme"
            aria-label="Switch theme"
            onClick={switchTheme}
          >
            <Icon name="theme" />
          </button>
        </div>
      </div>
    </header>
  );
}
