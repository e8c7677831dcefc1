import type { Field } from '../../content/field.js'
import type { ToolCall } from '../../content/messages.js'
import { readLabel, readNumber, toTokenLabel } from '../../content/tokens.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { Fault } from '../../verdict/fault.js'
import { block, FAILED_OUTCOME, quotingNothing } from '../../verdict/outcome.js'
import { changesReply, listTokenRails, toRefusal } from '../engine.js'
import { writesBack } from '../file-calls.js'
import type { HiddenValues } from '../hidden-values.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { Block, CallState } from './state.js'

const NUMBER = /(?<=[_ -])\d{1,9}(?!\d)/g
const OPEN_TOKEN = /\[[A-Z\d_]{1,64}_$/
/** The same in other brackets, percent-encoded, or with Markdown's backslashes. */
const OPEN_BRACKET = /(?:[[<{]|%5B)([A-Z][A-Z\d_\\]{0,128}?)\\*_$/
const SLOT = /\[[A-Z\d_]{1,129}_\d{1,9}\]/g

const UNKNOWN = {
  reason:
    'a tool call has a mask whose value is not known to this process, or that the model has changed',
  advice:
    'A tool call had a placeholder whose value is not known, so it did not run. Give the value again.',
}
const WITHHELD = {
  reason:
    'a tool call has a withheld value, and does not write it to the file that it was read from',
  advice:
    'A tool call had the placeholder of a withheld value, so it did not run. That value can only go back, unchanged, into the file that it was read from, and never into a command. Read that file again, or edit only its other lines.',
}

export function findStrayToken(state: CallState, calls: readonly Field[]): Block | undefined {
  const { engine, values } = state
  if (!values || !changesReply(engine, values)) return undefined
  const given = new Given(values)
  for (const field of calls) {
    for (const token of listStray(values, field, given)) {
      const rail = findMaker(state, values, token, given)
      if (rail) return stop(state, rail, field)
    }
  }
  return undefined
}

/** What the request came with that looks like a token. It is read once for a reply, and only if a call needs it. */
class Given {
  readonly #opened: HiddenValues['opened']
  #tokens: Map<number, string> | undefined
  #slots: Set<string> | undefined

  constructor({ opened }: HiddenValues) {
    this.#opened = opened
  }

  findToken(number: number): string | undefined {
    this.#tokens ??= new Map(
      this.#opened.flatMap(({ masking }) =>
        [...masking.numbering.quoted.keys()].map((token) => [readNumber(token), token] as const),
      ),
    )
    return this.#tokens.get(number)
  }

  /** Whether anyone but the model wrote `slot`. */
  hasSlot(slot: string): boolean {
    this.#slots ??= new Set(
      this.#opened
        .flatMap(({ prompt }) => prompt.fields)
        .flatMap(({ role, original }) => (role !== 'assistant' && original.text.match(SLOT)) || []),
    )
    return this.#slots.has(slot)
  }
}

/** Lists what looks like a token in a tool call and will not get its value back, each in a token's exact form. */
function* listStray({ vault }: HiddenValues, field: Field, given: Given) {
  const { text } = field
  let isWrittenBack: boolean | undefined
  for (const { index, 0: digits } of text.matchAll(NUMBER)) {
    // A number of fewer than six digits is most likely the call's own data, unless it follows an underscore.
    if (digits.length < 6 && text[index - 1] !== '_') continue
    const before = text.slice(Math.max(0, index - 140), index)
    const head = text[index + digits.length] === ']' && OPEN_TOKEN.exec(before)?.[0]
    const exact = head && `${head}${digits}]`
    const hidden = vault.findByNumber(Number(digits))
    const read = hidden?.token ?? given.findToken(Number(digits))
    if (exact && exact === hidden?.token) {
      if (hidden.restores || (isWrittenBack ??= writesBack(field.toolCall as ToolCall, vault)))
        continue
    }
    const label = OPEN_BRACKET.exec(before)?.[1]?.replaceAll('\\', '')
    if (read && toLetters(before).endsWith(toLetters(readLabel(read)))) yield read
    else if (label) yield `[${label}_${digits}]`
  }
}

function toLetters(text: string): string {
  return text.replace(/[^a-z\d]/gi, '').toUpperCase()
}

/** The rail that makes tokens like this one. */
function findMaker({ engine }: CallState, { vault }: HiddenValues, token: string, given: Given) {
  const rails = listTokenRails(engine)
  const label = readLabel(token)
  const restores = vault.findByToken(token)?.restores
  const naming = rails.filter(({ detection }) =>
    detection?.labels?.map(toTokenLabel).includes(label),
  )
  // The like of `[PHONE_1]` is a template's slot if the request has it. So is `[INVOICE_123456]` beside a
  // `detectorRail`, which does not list its labels.
  const isSure = restores !== undefined || (naming.length > 0 && /\d{6}/.test(token))
  if (!isSure && given.hasSlot(token)) return undefined
  return (
    naming.find(({ detection }) => detection?.restores === restores) ??
    naming[0] ??
    (/\d{6}/.test(token) ? rails.find(({ detection }) => !detection?.labels) : undefined)
  )
}

/**
 * Stops the call. A withheld value was a rail's decision, so that is a block. A value that could not be restored is an
 * error.
 */
function stop(
  { engine, parent }: CallState,
  { name, version, detection }: ConfiguredRail,
  field: Field,
): Block {
  const failed = detection?.restores === true
  const { reason, advice } = failed ? UNKNOWN : WITHHELD
  const outcome = failed ? { ...FAILED_OUTCOME, reason } : quotingNothing(block(reason))
  const { id: toolCallId, function: called } = field.toolCall ?? {}
  startRailSpan(
    { name, version, type: 'tool_call', byEngine: true, toolName: called?.name, toolCallId },
    parent,
  ).end(
    failed
      ? { verdict: 'error', error: new Fault('RailOutcomeError', reason), stop: true }
      : { verdict: 'block', outcome, stop: true },
  )
  return { rail: name, outcome, refusal: toRefusal(engine, failed, advice), field }
}
