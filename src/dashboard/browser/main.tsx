import { render, type VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Notice, type Outcome, Session } from './actions';
import { visible } from './format';
import { applyTheme, Header } from './header';
import type { Live } from './history';
import { Login } from './login';
import { OverviewPage, useTableView } from './overview';
import { useLive } from './polling';
import { QueuePage } from './queue';
import { type Route, useRoute } from './route';
import { Alert, Empty, Name } from './widgets';
import { WorkersPage } from './workers';

function Page({ live, route }: { live: Live; route: Route }): VNode {
  const [view, setView] = useTableView();
  if (route.queue === undefined) {
    if (route.tab === 'workers') return <WorkersPage live={live} />;
    return <OverviewPage live={live} view={view} setView={setView} />;
  }
  const queue = live.queues.get(route.queue);
  if (queue) return <QueuePage key={queue.name} queue={queue} tab={route.tab ?? 'waiting'} />;
  return (
    <Empty title="No such queue">
      <Name text={route.queue} /> is empty, or is not among the queues that this dashboard shows.
    </Empty>
  );
}

function App(): VNode {
  const route = useRoute();
  const [revision, setRevision] = useState(0);
  const [outcome, setOutcome] = useState<Outcome>();
  const polled = useLive(revision);
  const { error } = polled;
  const locked = error?.status === 401;
  const live = locked ? undefined : polled.live;
  const reload = (): void => setRevision((count) => count + 1);
  const report = (latest: Outcome): void => {
    setOutcome(latest);
    reload();
  };
  useEffect(() => {
    document.title = route.queue === undefined ? 'hiqueue' : `${visible(route.queue)} · hiqueue`;
    scrollTo(0, 0);
  }, [route.queue]);

  return (
    <Session.Provider value={{ readOnly: live?.readOnly ?? true, revision, report }}>
      <Header live={live} error={error} route={route} />
      <main>
        {locked && <Login error={error} onSubmit={reload} />}
        {error && !locked && (
          <Alert>
            {error.message}
            {live && ` These figures are from ${new Date(live.time).toLocaleTimeString()}.`}
          </Alert>
        )}
        {live ? (
          <Page live={live} route={route} />
        ) : (
          !error && <Empty title="Looking for queues…" />
        )}
      </main>
      <Notice outcome={outcome} />
    </Session.Provider>
  );
}

applyTheme();
render(<App />, document.getElementById('app')!);
