/** Runs tool-result and input rails over what is about to go to a model. */

import { assertReadable, mapMessage } from '../../content/message-text.js'
import { joinTextParts, type Message } from '../../content/messages.js'
import { listTexts } from '../../content/prose.js'
import { findLastUserText, findTurn, findUnrefused, toRailType } from '../../content/turns.js'
import { Vault } from '../../content/vault.js'
import { checksRequests, type Engine, hasRails } from '../engine.js'
import { type CheckScope, type RailsJob, type RailsResult, runRails } from './run-rails.js'

export interface InputOptions {
  readonly skip?: RailsJob['skip']
  /** Checks the last thing that the user said, if this turn has nothing of theirs. */
  readonly looksBack?: boolean
  /** Texts that the model gets beside the messages, such as a prediction. Input rails check each. */
  readonly texts?: readonly string[] | undefined
  /** Whether the provider holds earlier turns that the request does not repeat. */
  readonly hasHiddenHistory?: boolean | undefined
}

/** What the model may get: the messages after any rewrite, and without refused turns. */
export interface CheckedInput extends RailsResult {
  /** For each of `messages`, its index among those that were given. */
  readonly positions: readonly number[]
  readonly texts: readonly string[]
  /** Set if the request has masks to restore. */
  readonly vault?: Vault | undefined
}

export function dropRefused(engine: Engine, all: readonly Message[]) {
  const refusals = engine.refusedTurns === 'keep' ? [] : Object.values(engine.refusal)
  const positions = findUnrefused(all, refusals)
  return { positions, messages: positions.map((index) => all[index] as Message) }
}

/** With the engine's `speculative` option, `onRewritten` gets the prompt before the last rails have run. */
export async function checkRequest(
  scope: CheckScope,
  all: readonly Message[],
  { skip, looksBack, texts = [], hasHiddenHistory }: InputOptions,
  onRewritten?: (checked: CheckedInput) => void,
): Promise<CheckedInput> {
  const { engine } = scope
  const { messages, positions } = dropRefused(engine, all)
  let checked: CheckedInput = { messages, positions, texts, modified: false }
  const add = ({ messages, modified, block }: RailsResult, texts = checked.texts) => {
    checked = { messages, positions, texts, modified: checked.modified || modified, block }
  }
  const turn = findTurn(messages)
  const vault = openVault(engine, messages, texts, hasHiddenHistory)
  if (checksRequests(engine))
    for (const message of messages) if (toRailType(message.role)) assertReadable(message)
  if (hasRails(engine, 'tool_result'))
    add(await runRails(scope, messages, { type: 'tool_result', turn, skip, positions, vault }))
  if (checked.block || !hasRails(engine, 'input')) return closeVault(vault, checked)

  if (texts.length > 0) {
    const { length } = messages
    const asked = [
      ...checked.messages,
      ...texts.map((content) => ({ role: 'user', content }) as const),
    ]
    const job = {
      type: 'input',
      turn: length,
      vault,
      skip: (_: Message, at: number) => at < length,
    } as const
    const result = await runRails(scope, asked, job)
    add({ ...result, messages: checked.messages }, result.messages.slice(length).map(joinTextParts))
    if (checked.block) return checked
  }
  const lastSaid = looksBack && engine.rails.input.enforces ? findLastUserText(messages) : turn
  const job = { type: 'input', turn: Math.min(turn, lastSaid), skip, positions, vault } as const
  const speculates = engine.speculative && onRewritten
  if (speculates) {
    add(await runRails(scope, checked.messages, { ...job, only: 'rewriting' }))
    if (checked.block) return checked
    checked = closeVault(vault, checked)
    onRewritten(checked)
  }
  add(await runRails(scope, checked.messages, speculates ? { ...job, only: 'nonRewriting' } : job))
  return closeVault(vault, checked)
}

export function openVault(
  { rails }: Engine,
  messages: readonly Message[],
  texts: readonly string[] = [],
  hasHiddenHistory?: boolean,
) {
  if (!rails.input.restores && !rails.tool_result.restores) return undefined
  const all = messages.flatMap((message) => listTexts((map) => mapMessage(message, map)))
  return new Vault(all.concat(texts), hasHiddenHistory)
}

/** Rails run by their type and order. The numbers have to follow the messages, so that no new turn changes an old one's. */
export function closeVault<C extends RailsResult & Partial<CheckedInput>>(
  vault: Vault | undefined,
  checked: C,
): C & Pick<CheckedInput, 'vault'> {
  if (!vault || vault.isEmpty) return checked
  const renumber = vault.renumber()
  const messages = checked.messages.map((message) => mapMessage(message, renumber))
  return { ...checked, messages, texts: checked.texts?.map(renumber), vault }
}
