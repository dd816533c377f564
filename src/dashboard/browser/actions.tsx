/** Buttons that change something, with the question before and the notice after. */
import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { change } from './api';
import type { Queue } from './history';
import { Icon, type IconName } from './widgets';

const NOTICE_TIME = 4000;

export interface Outcome {
  text: string;
  failed?: boolean;
}

export const Session = createContext({
  readOnly: true,
  /** Counts the changes made from this page, so that lists know to load again. */
  revision: 0,
  report: (outcome: Outcome): void => void outcome,
});

interface ActionProps {
  label: string;
  icon: IconName;
  /** Resolves to what the notice should say. */
  run: () => Promise<string>;
  /** Asked first, where the change cannot be undone. */
  question?: ComponentChildren;
  iconOnly?: boolean;
}

export function Action({ label, icon, run, question, iconOnly }: ActionProps): VNode | null {
  const { readOnly, report } = useContext(Session);
  const [stage, setStage] = useState<'idle' | 'asking' | 'running'>('idle');
  if (readOnly) return null;
  const start = (): void => {
    setStage('running');
    void run()
      .then(
        (text) => report({ text }),
        (error: Error) => report({ text: error.message, failed: true }),
      )
      .finally(() => setStage('idle'));
  };
  return (
    <>
      <button
        class={iconOnly ? 'quiet' : icon === 'remove' ? 'danger' : undefined}
        title={iconOnly ? label : undefined}
        aria-label={label}
        disabled={stage === 'running'}
        onClick={question ? () => setStage('asking') : start}
      >
        <Icon name={icon} />
        {!iconOnly && label}
      </button>
      {stage === 'asking' && (
        <Confirmation label={label} onAnswer={(yes) => (yes ? start() : setStage('idle'))}>
          {question}
        </Confirmation>
      )}
    </>
  );
}

function Confirmation(props: {
  label: string;
  onAnswer: (yes: boolean) => void;
  children: ComponentChildren;
}): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current!.showModal(), []);
  return (
    <dialog
      class="card"
      ref={dialog}
      aria-label={props.label}
      onClose={(event) => props.onAnswer(event.currentTarget.returnValue === 'yes')}
    >
      <h2>{props.children}</h2>
      <p>This cannot be undone.</p>
      <div class="buttons">
        <button onClick={() => dialog.current!.close()}>Cancel</button>
        <button class="primary danger" onClick={() => dialog.current!.close('yes')}>
          {props.label}
        </button>
      </div>
    </dialog>
  );
}

export function PauseAction({ queue, iconOnly }: { queue: Queue; iconOnly?: boolean }): VNode {
  const { name, paused } = queue;
  return (
    <Action
      label={paused ? 'Resume' : 'Pause'}
      icon={paused ? 'play' : 'pause'}
      iconOnly={iconOnly}
      run={async () => {
        await change(paused ? 'resume' : 'pause', { queue: name });
        return paused ? 'Resumed.' : 'Paused. Workers take no more; plain gets carry on.';
      }}
    />
  );
}

/** A failure stays until it is dismissed. */
export function Notice({ outcome }: { outcome?: Outcome }): VNode {
  const [dismissed, dismiss] = useState<Outcome>();
  useEffect(() => {
    const timer = outcome?.failed ? undefined : setTimeout(() => dismiss(outcome), NOTICE_TIME);
    return () => clearTimeout(timer);
  }, [outcome]);
  return (
    <div role="status">
      {outcome && outcome !== dismissed && (
        <button class={`notice ${outcome.failed ? 'failed' : ''}`} onClick={() => dismiss(outcome)}>
          {outcome.text}
        </button>
      )}
    </div>
  );
}
