/** Runs tool-result and input rails over what is about to go to a model. */
import type { Field } from '../../content/field.js'
import type { Message } from '../../content/messages.js'
import { type Prompt, toRole } from '../../content/prompt.js'
import { findRefused, findTurn } from '../../content/turns.js'
import { Vault } from '../../content/vault.js'
import { checksRequests, hasRails } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { type CheckScope, type RailsJob, type RailsResult, runRails } from './run-rails.js'

/** Stands where a text was that a rail keeps from the model. */
export const WITHHELD = '[removed by a guardrail]'

/** A name such as `alice` or `report.pdf`. A rail that judges what a user says has nothing to judge in it. */
const PLAIN_NAMES = /^(?:[\p{L}_]{1,32}\d{0,4}(?:\.\w{1,5})?(?:\n|$))+$/u

export interface InputOptions {
  /** Says of a field that it has been checked before. */
  readonly skip?: ((field: Field) => boolean) | undefined
  /** Each type of rail checks the last turn that has a text for it, as when a check names its types. */
  readonly findsTurns?: boolean | undefined
  /** Checks the last thing that the user said, if this turn has nothing of theirs. */
  readonly looksBack?: boolean
  /** Lets through what rails cannot read, and checks the rest. */
  readonly passesUnchecked?: boolean | undefined
}

export interface CheckedInput extends RailsResult {
  /** Set if the request has masks to restore. */
  vault?: Vault | undefined
}

/** With the engine's `speculative` option, `onRewritten` is called before the last rails have run. */
export async function checkRequest(
  scope: CheckScope & { readonly vault?: Vault | undefined },
  prompt: Prompt,
  options: InputOptions,
  onRewritten?: () => void,
): Promise<CheckedInput> {
  const { engine } = scope
  const checked: CheckedInput = { modified: false }
  if (!hasRails(engine, 'input') && !hasRails(engine, 'tool_result')) return checked
  if (prompt.problem && checksRequests(engine) && !options.passesUnchecked) throw prompt.problem
  const refusals = engine.refusedTurns === 'keep' ? [] : Object.values(engine.refusal)
  const refused = findRefused(prompt.messages, refusals)
  for (const field of prompt.fields) if (refused.has(field.index ?? -1)) field.replace(WITHHELD)

  const { restores } = engine.rails.input.restores ? engine.rails.input : engine.rails.tool_result
  const texts = restores ? prompt.fields.map(({ text }) => text) : []
  const vault = restores
    ? (scope.vault ?? new Vault(texts, prompt.hiddenHistory !== undefined))
    : undefined
  const run = async (type: 'input' | 'tool_result', only?: RailsJob['only']) => {
    if (checked.block || !hasRails(engine, type)) return
    const job = Object.assign(toJob(type, prompt, options, refused), { vault, only })
    const { modified, block } = await runRails(scope, job)
    Object.assign(checked, { modified: checked.modified || modified, block })
  }
  const speculates = engine.speculative && onRewritten
  await run('tool_result')
  await run('input', speculates ? 'rewriting' : undefined)
  if (vault && !vault.isEmpty) {
    // Rails run by their type and order. The numbers have to follow the messages, so that no new turn changes an old one's.
    const renumber = vault.renumber()
    for (const field of prompt.fields) field.set(renumber(field.text))
    checked.vault = vault
  }
  if (speculates && !checked.block) {
    onRewritten()
    await run('input', 'nonRewriting')
  }
  return checked
}

function toJob(
  type: 'input' | 'tool_result',
  { messages, fields, problem }: Prompt,
  { skip, findsTurns, looksBack, passesUnchecked }: InputOptions,
  refused: ReadonlySet<number>,
): RailsJob {
  const role = type === 'input' ? 'user' : 'tool'
  const isOwn = (message: Message) => toRole(message.role) === role
  const last = messages.findLastIndex(isOwn)
  const current = findTurn(messages, findsTurns ? isOwn : undefined)
  const lastSaid = type === 'input' && looksBack ? fields.findLast(isSaid)?.index : undefined
  const turnOf = ({ mode }: ConfiguredRail) =>
    mode === 'enforce' ? Math.min(current, lastSaid ?? current) : current

  function covers(rail: ConfiguredRail, field: Field): boolean {
    const { index = current, kind } = field
    const isNamed = type === 'input' ? rail.roles.includes(field.role) : field.role === role
    const isDue = index >= turnOf(rail) || rail.scope === 'history' || field.role === 'system'
    if (!isNamed || !isDue || kind === 'setting' || refused.has(index) || skip?.(field))
      return false
    const unreadable = problem ?? field.problem
    if (unreadable && !passesUnchecked) throw unreadable
    return kind !== 'beside' || rail.rewrites || !!rail.detection || !PLAIN_NAMES.test(field.text)
  }
  return {
    type,
    messages,
    select: (rail) => fields.filter((field) => covers(rail, field)),
    locate: ({ index = messages.length, role }) => ({
      earlier: index < Math.min(current, lastSaid ?? current) && role !== 'system',
      messageIndex: index < last ? index : undefined,
    }),
  }
}

function isSaid({ role, kind, index, original }: Field): boolean {
  return (
    role === 'user' && kind === 'said' && index !== undefined && /[^\s\p{Cf}]/u.test(original.text)
  )
}
