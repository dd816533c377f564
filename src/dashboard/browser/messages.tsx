/** A page of messages. It holds still while it is read, so that no row moves under a click. */
import type { VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { PAGE_MESSAGES, type State } from '../protocol';
import { Action, Session } from './actions';
import { change, read } from './api';
import { counted } from './format';
import type { Queue } from './history';
import { Message } from './message';
import { useLoaded } from './polling';
import { Alert, Empty, Icon, Name, Pager, pageStart, Time } from './widgets';

const WORDS: Record<State, { order: string; none: string }> = {
  waiting: { order: 'Next out first', none: 'Nothing is waiting' },
  active: { order: 'By worker', none: 'No worker holds a message' },
  delayed: { order: 'Soonest first', none: 'Nothing is delayed' },
  dead: { order: 'Oldest first', none: 'No dead letters' },
};

function BulkActions({ queue, state }: { queue: string; state: State }): VNode | null {
  const run = (api: 'clear' | 'retryAll' | 'removeAll', verb: string) => async () =>
    `${verb} ${counted(await change(api, { queue }), 'message')}.`;
  const question = (words: string): VNode => (
    <>
      {words} <Name text={queue} />?
    </>
  );
  if (state === 'waiting' || state === 'delayed') {
    return (
      <Action
        label="Clear queue"
        icon="remove"
        question={question('Remove every waiting and delayed message from')}
        run={run('clear', 'Removed')}
      />
    );
  }
  if (state !== 'dead') return null;
  return (
    <>
      <Action
        label="Retry all"
        icon="retry"
        question={question('Retry every dead letter of')}
        run={run('retryAll', 'Queued')}
      />
      <Action
        label="Remove all"
        icon="remove"
        question={question('Remove every dead letter from')}
        run={run('removeAll', 'Removed')}
      />
    </>
  );
}

export function Messages({ queue, state }: { queue: Queue; state: State }): VNode {
  const { revision } = useContext(Session);
  const [wanted, setWanted] = useState(0);
  const [reloads, setReloads] = useState(0);
  const total = queue[state];
  const offset = wanted < total ? wanted : pageStart(wanted, PAGE_MESSAGES, total);
  const { value: page, error } = useLoaded(async () => {
    const rows = await read('messages', { queue: queue.name, state, offset });
    const partial = rows.length > 0 && offset + rows.length < total;
    return { rows, offset, partial, time: queue.time };
  }, [offset, revision, reloads, total === 0]);

  return (
    <>
      <div class="toolbar">
        <span class="muted">
          {WORDS[state].order}
          {page && (
            <>
              , read <Time at={page.time} now={queue.time} />
            </>
          )}
        </span>
        <div class="buttons">
          <button onClick={() => setReloads(reloads + 1)}>
            <Icon name="reload" />
            Reload
          </button>
          {total > 0 && <BulkActions queue={queue.name} state={state} />}
        </div>
      </div>
      {error && <Alert>{error.message}</Alert>}
      {page?.rows.length === 0 && <Empty title={WORDS[state].none} />}
      <ol class="messages">
        {page?.rows.map((row, index) => (
          <Message
            key={row.id ?? page.offset + index}
            queue={queue.name}
            state={state}
            offset={page.offset + index}
            row={row}
            now={queue.time}
          />
        ))}
      </ol>
      <Pager
        offset={offset}
        size={PAGE_MESSAGES}
        shown={page?.partial ? page.rows.length : undefined}
        total={total}
        noun="messages"
        onMove={setWanted}
      />
    </>
  );
}
