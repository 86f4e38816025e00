// `RegExp.$1` and the other legacy static properties, which QuickJS lacks. They slow every match, so only a script that reads one gets them.

import { system } from '../system';

const { exec } = RegExp.prototype;
let lastMatch: RegExpExecArray | undefined;

function execAndRecord(this: RegExp, text: string): RegExpExecArray | null {
  const match = exec.call(this, text);
  // The kits' own matches must not be visible, nor the script's changes to the array.
  if (match && system.isAppCalling())
    lastMatch = Object.assign([...match], { index: match.index, input: match.input }) as RegExpExecArray;
  return match;
}
Object.defineProperty(RegExp.prototype, 'exec', { value: execAndRecord });

const STATICS: [string[], (match: RegExpExecArray) => string | undefined][] = [
  [['input', '$_'], (match) => match.input],
  [['lastMatch', '$&'], (match) => match[0]],
  [['lastParen', '$+'], (match) => match.slice(1).at(-1)],
  [['leftContext', '$`'], (match) => match.input.slice(0, match.index)],
  [['rightContext', "$'"], (match) => match.input.slice(match.index + match[0].length)],
];
for (let group = 1; group <= 9; group++) STATICS.push([[`$${group}`], (match) => match[group]]);
for (const [names, read] of STATICS) {
  for (const name of names) Object.defineProperty(RegExp, name, { get: () => (lastMatch && read(lastMatch)) ?? '' });
}
