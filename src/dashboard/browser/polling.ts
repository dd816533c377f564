import { useEffect, useState } from 'preact/hooks';
import { type ApiError, read } from './api';
import { advance, type Live } from './history';

const RETRY = 2000;

export interface Polled {
  live?: Live;
  error?: ApiError;
}

/** Follows the overview while the tab can be seen. A new `revision` asks again at once. */
export function useLive(revision: number): Polled {
  const [state, setState] = useState<Polled>({});
  useEffect(() => {
    let stopped = false;
    let timer: number | undefined;
    const poll = async (): Promise<void> => {
      if (document.hidden) {
        document.addEventListener('visibilitychange', () => void poll(), { once: true });
        return;
      }
      if (stopped) return;
      let wait = RETRY;
      try {
        const overview = await read('overview', {});
        if (stopped) return;
        setState(({ live }) => ({ live: advance(live, overview) }));
        wait = overview.refresh;
      } catch (thrown) {
        if (stopped) return;
        const error = thrown as ApiError;
        setState(({ live }) => ({ live, error }));
        if (error.status === 401) return;
      }
      timer = setTimeout(() => void poll(), wait);
    };
    void poll();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [revision]);
  return state;
}

/** Loads again when `inputs` change. The last value stays until the next one comes. */
export function useLoaded<T>(
  load: () => Promise<T>,
  inputs: unknown[],
): { value?: T; error?: Error } {
  const [state, setState] = useState<{ value?: T; error?: Error }>({});
  useEffect(() => {
    let current = true;
    load().then(
      (value) => current && setState({ value }),
      (error: Error) => current && setState({ error }),
    );
    return () => (current = false);
  }, inputs);
  return state;
}
