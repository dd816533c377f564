/** Where the page is. That lives in the fragment, since the path belongs to the host application. */
import { useEffect, useState } from 'preact/hooks';
import { STATES } from '../protocol';

export const TABS = [...STATES, 'workers'] as const;
export type Tab = (typeof TABS)[number];

export interface Route {
  queue?: string;
  tab?: Tab;
}

export function link(route: Route): string {
  return `#${new URLSearchParams(Object.entries(route))}`;
}

function current(): Route {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    queue: fields.get('queue') ?? undefined,
    tab: TABS.find((tab) => tab === fields.get('tab')),
  };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = (): void => setRoute(current());
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return route;
}
