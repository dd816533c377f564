import { expect, test } from 'vitest';
import { Accounts } from './accounts';

test.each([
  [[0, 1], {}, []],
  [[2, 0, 1], {}, []],
  [[0], {}, ['1 missing, 0 reported: 1']],
  [[0], { reportedLost: 1 }, []],
  [[0, 1, 1], {}, ['1 doubled, 0 reported: 1']],
  [[0, 1, 2, 2], {}, ['1 doubled, 0 reported: 2']],
  [[1, 0], {}, ['0 came after 1']],
  [[0, 1, 3], {}, ['3 was NOT_SENT, yet it arrived']],
  [[0, 1, 9], {}, ['9 was never put']],
])('the checker given %j and %j finds %j', (deliveries, reports, breaches) => {
  const accounts = Object.assign(new Accounts({ ordered: true }), reports);
  accounts.puts.push('stored', 'stored', 'OUTCOME_UNKNOWN', 'NOT_SENT');
  for (const message of deliveries) accounts.delivered(message, false);
  expect(accounts.audit().breaches).toEqual(breaches);
});
