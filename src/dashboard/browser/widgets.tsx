import type { ComponentChildren, VNode } from 'preact';
import { grouped, relative, visible } from './format';
import type { Queue } from './history';

const ICONS = {
  logo: 'M7 10v4m5-6v8m5-10v12',
  pause: 'M9 5v14m6-14v14',
  play: 'M7 5v14l12-7z',
  reload: 'M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 4v4.5h-4.5',
  retry: 'M9 5L4 10l5 5M4 10h11a5 5 0 0 1 0 10h-4',
  remove: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13',
  theme: 'M12 4a8 8 0 1 0 0 16a8 8 0 0 0 0-16v16m3-15v14m3-12v10',
  left: 'M14 6l-6 6l6 6',
  right: 'M10 6l6 6l-6 6',
};

export type IconName = keyof typeof ICONS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

/** Text from Redis, which cannot change the direction of the text beside it. */
export function Name({ text }: { text: string }): VNode {
  return <bdi class="name">{visible(text)}</bdi>;
}

export function Time({ at, now }: { at: number; now: number }): VNode {
  return <time title={new Date(at).toLocaleString()}>{relative(at - now)}</time>;
}

export function Status({ queue }: { queue: Queue }): VNode | null {
  if (queue.paused) return <span class="badge warn">Paused</span>;
  return null;
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Alert({ children }: { children: ComponentChildren }): VNode {
  return (
    <p class="alert" role="alert">
      {children}
    </p>
  );
}

/** The start of the page that holds `offset`, or of the last page if the list has shrunk. */
export function pageStart(offset: number, size: number, total: number): number {
  return Math.floor(Math.max(Math.min(offset, total - 1), 0) / size) * size;
}

interface PagerProps {
  offset: number;
  size: number;
  /** How many rows are on show, where large ones can cut a page short. */
  shown?: number;
  total: number;
  noun: string;
  onMove: (offset: number) => void;
}

export function Pager(props: PagerProps): VNode | null {
  const { offset, size, shown = size, total, noun, onMove } = props;
  const end = Math.min(offset + shown, total);
  if (offset === 0 && end === total) return null;
  const last = end === total ? offset : Math.max(pageStart(total, size, total), end);
  const step = (label: string, to: number, face: ComponentChildren = label): VNode => (
    <button aria-label={label} disabled={to === offset} onClick={() => onMove(to)}>
      {face}
    </button>
  );
  return (
    <nav class="pager" aria-label="Pages">
      <span>
        {grouped(offset + 1)}–{grouped(end)} of {grouped(total)} {noun}
      </span>
      {step('First', 0)}
      {step('Previous', Math.max(offset - (end === total ? size : shown), 0), <Icon name="left" />)}
      {step('Next', Math.min(end, last), <Icon name="right" />)}
      {step('Last', last)}
    </nav>
  );
}
