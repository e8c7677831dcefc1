/** Where in a conversation a value stands: in words that can be trusted, or in a tool's result. */
import { domainToUnicode } from 'node:url'
import { decodeEscapes } from '../../content/decode.js'
import { joinTextParts, type Message, type ToolCall } from '../../content/messages.js'
import { toRole } from '../../content/prompt.js'
import { type Target, toVisible } from '../../detectors/targets.js'
import { type Json, parseJson } from '../../util/json.js'
import { escapeRegExp, JOINING_SCRIPTS } from '../../util/text.js'

/** What of a tool's results no outsider writes: all, or the values under some keys. */
export type ReadTrust = (tool: string) => true | ((key: string) => boolean) | undefined

interface Source {
  readonly text: string
  /** The call that it answers, if it is a tool's result. */
  readonly call?: Pick<ToolCall, 'id' | 'function'> | undefined
}

const WORD = `(?![${JOINING_SCRIPTS}])[\\p{L}\\p{N}\\p{M}_]`
/** What makes a match a part of something longer. In a plain value, such as a path, a slash does too. */
const JOINS = {
  named: [new RegExp(`${WORD}[.@'+%-]?$`, 'u'), new RegExp(`^[.@+-]?${WORD}`, 'u')],
  value: [new RegExp(`${WORD}[.@'+%/-]?$`, 'u'), new RegExp(`^[.@+/-]?${WORD}`, 'u')],
} as const
const MAX_VALUE = 2000

export class Origins {
  readonly #trusted: Source[] = []
  readonly #untrusted: Source[] = []

  /** `reveal` puts the values in the place of numbered masks. */
  constructor(
    messages: readonly Message[],
    readTrust: ReadTrust,
    reveal: (text: string) => string,
  ) {
    const calls = new Map<unknown, ToolCall>()
    for (const message of messages) {
      const role = toRole(message.role)
      for (const call of message.tool_calls ?? []) calls.set(call.id, call)
      if (role === 'assistant') continue
      if (role !== 'tool') {
        this.#trusted.push({ text: reveal(joinTextParts(message)) })
        continue
      }
      const id = message.tool_call_id ?? ''
      const call = calls.get(id) ?? { id, function: { name: message.name ?? '', arguments: '' } }
      const [text, trust] = [
        reveal(readResult(message)),
        call.function.name ? readTrust(call.function.name) : undefined,
      ]
      if (trust !== true) this.#untrusted.push({ text, call })
      if (trust)
        this.#trusted.push({ text: trust === true ? text : readKeys(parseJson(text), trust), call })
    }
  }

  get hasUntrusted(): boolean {
    return this.#untrusted.length > 0
  }

  /** A trusted tool may repeat what it was asked, as in "no contact has the address …". That vouches for no address. */
  isVouchedFor(target: Target): boolean {
    const holds = toFinder(target)
    return this.#trusted.some(
      ({ text, call }) =>
        holds(text) && !(call && target.kind !== 'value' && holds(call.function.arguments)),
    )
  }

  /** The call whose result was the first to hold the value. */
  findSource(target: Target): Source['call'] {
    const holds = toFinder(target)
    return this.#untrusted.find(({ text }) => holds(text))?.call
  }
}

/** Makes the test of whether a value stands whole in a text. */
function toFinder({ kind, value }: Target): (text: string) => boolean {
  if (value.length > MAX_VALUE) return () => false
  const forms = kind === 'host' ? [value, domainToUnicode(value) || value] : [value]
  const source =
    kind === 'iban' ? [...value].join('[ -]{0,2}') : [...new Set(forms)].map(escapeRegExp).join('|')
  const expression = new RegExp(source, 'gi')
  const [joinsBefore, joinsAfter] = JOINS[kind === 'value' ? kind : 'named']
  return (raw) => {
    const text = toVisible(/\\[u/]/.test(raw) ? decodeEscapes(raw).text : raw)
    expression.lastIndex = 0
    for (let found: RegExpExecArray | null; (found = expression.exec(text)); ) {
      const before = text
        .slice(Math.max(0, found.index - 8), found.index)
        .replace(kind === 'email' ? /\\[nrt]$/ : /\\[nrt]$|\bwww\.$/i, ' ')
      const after = text.slice(expression.lastIndex, expression.lastIndex + 3)
      if (!joinsBefore.test(before) && !joinsAfter.test(after)) return true
    }
    return false
  }
}

function readResult({ content }: Message): string {
  if (!Array.isArray(content))
    return typeof content === 'string' ? content : JSON.stringify(content ?? '')
  return content
    .map((part) => (typeof part?.text === 'string' ? part.text : JSON.stringify(part)))
    .join('\n')
}

/** The values under the trusted keys, at any depth, one to a line. */
function readKeys(json: Json, isTrusted: (key: string) => boolean): string {
  const lines: string[] = []
  const open: [value: Json, trusted: boolean][] = [[json, false]]
  for (const [value, trusted] of open) {
    if (typeof value !== 'object' || value === null) {
      if (trusted) lines.push(String(value))
    } else
      for (const key in value)
        open.push([value[key], trusted || (!Array.isArray(value) && isTrusted(key))])
  }
  return lines.join('\n')
}
