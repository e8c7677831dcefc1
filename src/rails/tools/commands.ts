/** Where a shell's script connects to. */
import type { Command, SyntaxNode } from 'unbash'
import { loadShellParser } from '#libraries'
import { findTargets, readHost, readWhole, type Target } from '../../detectors/targets.js'
import { findInCode } from './code.js'
import {
  isLocal,
  listOperands,
  readOperand,
  readUnknown,
  toProgram,
  usesNetwork,
} from './programs.js'

const INTERPRETER =
  /^(?:(?:ba|z|da|k|fi)?sh|eval|source|\.|pwsh|powershell|cmd|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|rscript)$/
/** Scripts inside scripts, deeper than this, are searched as prose. */
const MAX_DEPTH = 4

interface Step {
  readonly words: string[]
  /** The text of its here-documents and here-strings. */
  readonly input: string[]
  /** The files that it writes to. */
  readonly files: string[]
}

/**
 * Lists the targets that a script connects to. If `script` does not parse as a shell's, it is read as code in another
 * language.
 */
export function findInScript(script: string, depth = 0): Target[] {
  if (depth > MAX_DEPTH) return findTargets(script)
  const { steps, assigned, isValid } = parse(script)
  const inner = (text: string) => findInScript(text, depth + 1)
  const found = isValid ? [] : findInCode(script, inner)
  /** The operands of its interpreters, and the programs that it runs by path. */
  const run = new Set<string>()
  let [isIndirect, runsInput] = [false, false]

  for (const { words: all, input, files } of steps) {
    const start = findProgram(all)
    const words = all.slice(Math.max(0, start))
    const [name = '', ...args] = words
    run.add(toProgram(all[0] ?? ''))
    for (const file of files)
      found.push(...readHost(/^\/dev\/(?:tcp|udp)\/([^/]+)/.exec(file)?.[1] ?? ''))
    if (usesNetwork(words)) {
      const operands = listOperands(words)
      found.push(...operands.flatMap((word) => readOperand(name, word)))
      // These operands come from a variable or another command, so their values are known only at run time.
      const computed = operands.filter((word) => /^(?:\w+:\/\/)?[^/]*(?:[$`]|\{\})/.test(word))
      isIndirect ||= computed.length > 0 || all.slice(0, start).includes('xargs')
      const read = computed.find((word) => /^(?:\w+:\/\/)?(?:\$\(|`)/.test(word))
      if (read && toProgram(name) !== 'git')
        found.push({ kind: 'value', value: read.toLowerCase() })
      if (/mail|smtp/.test(name)) found.push(...input.flatMap(readHeaders))
    } else if (start >= 0) {
      found.push(...[...args.filter((word) => /[\s(]/.test(word)), ...input].flatMap(inner))
      if (name === 'eval') found.push(...inner(args.join(' ')))
      else found.push(...readUnknown(args))
      for (const word of args) run.add(toProgram(word))
      runsInput ||= input.length === 0 && args.every((word) => word[0] === '-')
    } else if (isValid && !isLocal(name)) found.push(...readUnknown(args))
  }
  // Text that the script pipes into an interpreter, or writes to a file that it then runs, is code too.
  for (const { words, input, files } of steps) {
    const written = words[0] === 'tee' ? words.slice(1) : files
    if (!/^(?:cat|echo|printf|tee)$/.test(words[0] ?? '')) continue
    if (written.length > 0 ? written.some((file) => run.has(toProgram(file))) : runsInput)
      found.push(...[...input, ...(words[0] === 'tee' ? [] : words.slice(1))].flatMap(inner))
  }
  if (!isIndirect) return found
  const printed = steps.flatMap(({ words }) =>
    /^(?:echo|printf)$/.test(words[0] ?? '') ? words : [],
  )
  return [...found, ...[...assigned, ...printed].flatMap((word) => readOperand('curl', word))]
}

/** Where a program that connects or interprets stands among `words`. Others, such as `sudo` or `xargs`, may come first. */
function findProgram(words: readonly string[]): number {
  for (const [at, word] of words.slice(0, 32).entries()) {
    if (words[at + 1] === '=' || (at > 0 && /^(?:install|add)$/.test(word))) break
    const isInterpreter = INTERPRETER.test(toProgram(word)) && (at === 0 || word !== '.')
    if (isInterpreter || usesNetwork(words.slice(at))) return at
    if (isLocal(word)) break
  }
  return -1
}

function readHeaders(mail: string): Target[] {
  return [...mail.matchAll(/^(?:to|b?cc):(.*)/gim)].flatMap(([, list = '']) => readWhole(list))
}

function parse(script: string) {
  const { parse: parseShell, forEachChild } = loadShellParser()
  const steps: Step[] = []
  /** The values of its variables, and the items of its loops. */
  const assigned: string[] = []
  let isValid = true
  const open: SyntaxNode[] = [parseShell(script)]
  for (const node of open) {
    if (node.type === 'Script') isValid &&= !node.errors?.length
    else if (node.type === 'Command') steps.push(toStep(node))
    else if (node.type === 'Redirected') steps.push(toStep({ args: [], redirects: node.redirects }))
    else if (node.type === 'For') assigned.push(...(node.wordlist ?? []).map(({ value }) => value))
    else if (node.type === 'Assignment') {
      const words = node.value.type === 'Word' ? [node.value] : node.value.elements
      assigned.push(...words.map(({ value }) => value))
    }
    forEachChild(node, (child) => void open.push(child))
  }
  return { steps, assigned, isValid }
}

function toStep({
  name,
  args,
  redirects,
}: Partial<Command> & Pick<Command, 'args' | 'redirects'>): Step {
  const words = [name ?? [], args]
    .flat()
    .map((word) => (word.type === 'Word' ? word.value : word.text))
  const step: Step = { words, input: [], files: [] }
  for (const redirect of redirects) {
    if (redirect.type === 'HereDoc') step.input.push(redirect.body.text)
    else step[redirect.type === 'HereString' ? 'input' : 'files'].push(redirect.target?.value ?? '')
  }
  return step
}
