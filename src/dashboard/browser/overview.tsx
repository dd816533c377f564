import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { STATES } from '../protocol';
import { PauseAction } from './actions';
import { Charts, Sparkline } from './chart';
import { amount, capital, counted, grouped, signed } from './format';
import type { Live, Queue } from './history';
import { link, type Tab, TABS } from './route';
import { Alert, Empty, Name, Pager, pageStart, Status } from './widgets';

const PAGE_QUEUES = 50;
const NAMES = new Intl.Collator('en', { numeric: true });

type Column = 'name' | Tab | 'completedRate' | 'netRate';

/** The filter, order and page of the table, which outlive a visit to one queue. */
export interface TableView {
  filter: string;
  column: Column;
  reversed: boolean;
  offset: number;
}

export function useTableView(): [TableView, (view: TableView) => void] {
  return useState<TableView>({ filter: '', column: 'name', reversed: false, offset: 0 });
}

function arrange(queues: Queue[], { filter, column, reversed }: TableView): Queue[] {
  const wanted = filter.trim().toLowerCase();
  const sorted = queues
    .filter(({ name }) => name.toLowerCase().includes(wanted))
    .sort(
      (a, b) =>
        (column === 'name' ? 0 : (b[column] || 0) - (a[column] || 0)) ||
        NAMES.compare(a.name, b.name),
    );
  return reversed ? sorted.reverse() : sorted;
}

function Row({ queue }: { queue: Queue }): VNode {
  return (
    <tr>
      <th scope="row">
        <a href={link({ queue: queue.name })}>
          <Name text={queue.name} />
        </a>
        <Status queue={queue} />
      </th>
      <td class="wide">
        <Sparkline samples={queue.samples} />
      </td>
      {TABS.map((tab) => (
        <td class={`number ${tab} ${queue[tab] ? 'some' : 'none'}`} data-label={capital(tab)}>
          <a href={link({ queue: queue.name, tab })}>{grouped(queue[tab])}</a>
        </td>
      ))}
      <td class={`number wide ${queue.completedRate ? '' : 'none'}`}>
        {amount(queue.completedRate)}
      </td>
      <td class={`number wide ${queue.netRate ? '' : 'none'}`}>{signed(queue.netRate)}</td>
      <td class="control">
        <PauseAction queue={queue} iconOnly />
      </td>
    </tr>
  );
}

interface OverviewProps {
  live: Live;
  view: TableView;
  setView: (view: TableView) => void;
}

function QueueTable({ live, view, setView }: OverviewProps): VNode {
  const queues = arrange([...live.queues.values()], view);
  const offset = pageStart(view.offset, PAGE_QUEUES, queues.length);
  const heading = (column: Column, label: string, style: string): VNode => {
    const chosen = view.column === column;
    const order = (column === 'name') === view.reversed ? 'descending' : 'ascending';
    const sort = (): void =>
      setView({ ...view, column, reversed: chosen && !view.reversed, offset: 0 });
    return (
      <th class={style} aria-sort={chosen ? order : undefined}>
        <button onClick={sort}>{label}</button>
      </th>
    );
  };
  return (
    <section class="card">
      <div class="toolbar">
        <h2>
          Queues <span class="badge">{grouped(live.queues.size)}</span>
        </h2>
        <input
          type="search"
          placeholder="Filter by name"
          aria-label="Filter by name"
          value={view.filter}
          onInput={(event) => setView({ ...view, filter: event.currentTarget.value, offset: 0 })}
        />
      </div>
      {queues.length > 0 ? (
        <table>
          <thead>
            <tr>
              {heading('name', 'Name', '')}
              <th class="wide">Trend</th>
              {TABS.map((tab) => heading(tab, capital(tab), 'number'))}
              {heading('completedRate', 'Done/s', 'number wide')}
              {heading('netRate', 'Net/s', 'number wide')}
              <td class="control" />
            </tr>
          </thead>
          <tbody>
            {queues.slice(offset, offset + PAGE_QUEUES).map((queue) => (
              <Row key={queue.name} queue={queue} />
            ))}
          </tbody>
        </table>
      ) : live.queues.size > 0 ? (
        <Empty title="No queue's name has that text" />
      ) : (
        <Empty title="No queues yet">
          A Redis list appears here once it holds a message. Try <code>hiqueue put demo hello</code>
        </Empty>
      )}
      <Pager
        offset={offset}
        size={PAGE_QUEUES}
        total={queues.length}
        noun="queues"
        onMove={(offset) => setView({ ...view, offset })}
      />
    </section>
  );
}

export function OverviewPage(props: OverviewProps): VNode {
  const { totals, queues, omitted } = props.live;
  const total = totals[totals.length - 1];
  return (
    <>
      {omitted > 0 && (
        <Alert>
          Past the limit, and not shown: {counted(omitted, 'queue')}. Narrow the dashboard with a
          pattern.
        </Alert>
      )}
      <dl class="tiles">
        {STATES.map((state) => {
          const holders = [...queues.values()].filter((queue) => queue[state] > 0);
          return (
            <div class="card">
              <dt class={`key ${state}`}>{capital(state)}</dt>
              <dd class="figure">{grouped(total[state])}</dd>
              <dd class="muted">in {counted(holders.length, 'queue')}</dd>
            </div>
          );
        })}
      </dl>
      <Charts samples={totals} />
      <QueueTable {...props} />
    </>
  );
}
