/** Where in a conversation a value stands: in words that can be trusted, or in a tool's result. */
import { domainToUnicode } from 'node:url'
import { decodeEscapes } from '../../content/decode.js'
import { joinTextParts, type Message, type ToolCall } from '../../content/messages.js'
import { toRole } from '../../content/prompt.js'
import { findPhones, listSpellings, type Target, toVisible } from '../../detectors/targets.js'
import { type Json, parseJson } from '../../util/json.js'
import { escapeRegExp, JOINING_SCRIPTS } from '../../util/text.js'
import { type Argument, listArguments } from './call.js'
import { toPlace } from './flows.js'
import type { ReadTrust } from './lists.js'
import { WordIndex } from './word-index.js'

/** A message, whose text is read only if a search needs it. */
class Source {
  readonly #read: () => string
  #text: string | undefined

  constructor(
    /** Where it stands in the conversation. */
    readonly index: number,
    read: () => string,
    /** The call that it answers, if it is a tool's result. */
    readonly call?: Pick<ToolCall, 'id' | 'function'>,
  ) {
    this.#read = read
  }

  get text(): string {
    return (this.#text ??= this.#read())
  }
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
  readonly #results: Source[] = []
  /** Earlier replies are untrusted, since the model may have repeated a result that has been trimmed since. */
  readonly #replies: Source[] = []
  /** By target: the results that hold it. */
  readonly #found = new Map<string, Source[]>()
  readonly #index = new WordIndex(this.#results)
  readonly #fields: WordIndex<Argument>[] = []
  readonly #phones = new Map<string, Set<string>>()
  readonly #messages: readonly Message[]
  readonly #reveal: (text: string) => string

  /** `messages` are those before the reply. `reveal` puts the values in the place of tokens. */
  constructor(
    messages: readonly Message[],
    readTrust: ReadTrust,
    reveal: (text: string) => string,
  ) {
    const calls = new Map<unknown, ToolCall>()
    this.#messages = messages
    this.#reveal = reveal
    const toSource = (index: number, read: () => string, call?: Source['call']) =>
      new Source(index, () => toReadable(reveal(read())), call)
    for (const [index, message] of messages.entries()) {
      const role = toRole(message.role)
      const own = message.tool_calls ?? []
      for (const call of own) calls.set(call.id, call)
      if (role !== 'tool') {
        const read = () =>
          [joinTextParts(message), ...own.map((call) => call.function.arguments)].join('\n')
        const sources = role === 'assistant' ? this.#replies : this.#trusted
        sources.push(toSource(index, read))
        continue
      }
      const id = message.tool_call_id ?? ''
      const call = calls.get(id) ?? { id, function: { name: message.name ?? '', arguments: '' } }
      const trust = call.function.name ? readTrust(call.function.name) : undefined
      const read = () => readResult(message)
      if (trust !== true) this.#results.push(toSource(index, read, call))
      if (trust) {
        const readTrusted = trust === true ? read : () => readKeys(parseJson(read()), trust)
        this.#trusted.push(toSource(index, readTrusted, call))
      }
    }
  }

  get hasUntrusted(): boolean {
    return this.#results.length + this.#replies.length > 0
  }

  /** A trusted tool may repeat what it was asked, as in "no contact has the address …". That vouches for no address. */
  isVouchedFor(target: Target): boolean {
    const holds = toFinder(target, this.#phones)
    return this.#trusted.some(
      ({ text, call }) =>
        holds(text) &&
        !(call && target.kind !== 'value' && holds(toReadable(call.function.arguments))),
    )
  }

  /** Finds the first result that holds the value, or else the first earlier reply that does. */
  findSource(target: Target): Source | undefined {
    const holds = toFinder(target, this.#phones)
    return this.#findResults(target)[0] ?? this.#replies.find(({ text }) => holds(text))
  }

  #findResults(target: Target): Source[] {
    const key = `${target.kind} ${target.value}`
    const holds = toFinder(target, this.#phones)
    const found =
      this.#found.get(key) ?? this.#index.narrow(target).filter(({ text }) => holds(text))
    this.#found.set(key, found)
    return found
  }

  /** The strings and numbers of a result, if it is JSON. */
  #readFields({ index }: Source): WordIndex<Argument> {
    return (this.#fields[index] ??= new WordIndex(
      listArguments(parseJson(readResult(this.#messages[index] as Message))).map((field) => ({
        ...field,
        text: toVisible(this.#reveal(field.text)),
      })),
    ))
  }

  /** Whether a result gave exactly this URL, before the model had written it. */
  isListed(url: string, host: Target): boolean {
    const rest = url.replace(/^https?:\/\/(?:www\.)?|\/$/gi, '')
    if (rest.length > MAX_VALUE) return false
    const path = escapeRegExp(rest).replaceAll('&', '&(?:amp;)?')
    const expression = new RegExp(
      `(?:(?<![\\w.@-])|(?<=\\\\[nrt]))(?:www\\.)?${path}/?(?![.,;:!?]?[\\w/%=&#~+@-])`,
    )
    const holdsHost = toFinder(host)
    // A command can print a URL that it built from the host and any data, so such a result does not count.
    const isMade = (json = '') =>
      /"(?:command|cmd|code|script)s?"/.test(json) && holdsHost(toReadable(json))
    const listed = this.#results.find(
      ({ text, call }) => expression.test(text) && !isMade(call?.function.arguments),
    )
    return (
      listed !== undefined &&
      !this.#replies.some(({ text, index }) => index < listed.index && expression.test(text))
    )
  }

  /**
   * Finds where the results hold a value. If it is a whole field somewhere, only those places count. For a link,
   * `written` is the whole URL.
   */
  findPlaces(target: Target, written: string): { places: string[]; isWhole: boolean } {
    const holds = toFinder(target, this.#phones)
    const forms = new Set(
      [target.value, toComparable(written)].slice(target.kind === 'host' ? 1 : 0),
    )
    const [whole, asKey, inText] = [new Set<string>(), new Set<string>(), new Set<string>()]
    for (const result of this.#findResults(target)) {
      const tool = result.call?.function.name ?? ''
      const fields = this.#readFields(result)
        .narrow(target)
        .filter(({ text }) => holds(text))
      for (const { text, path, isKey } of fields) {
        const place = toPlace(tool, isKey ? '' : (path.at(-1) ?? ''))
        const isNumber =
          (target.kind === 'iban' || target.kind === 'phone') &&
          text.replace(/\W/g, '').length <= target.value.length
        if (isNumber || forms.has(toComparable(text))) (isKey ? asKey : whole).add(place)
        else inText.add(`${place}:text`)
      }
      if (fields.length === 0) inText.add(`${toPlace(tool)}:text`)
    }
    // A value that is a key is recorded as `*`, which a policy reads as any field. So use that only if no field has the
    // value.
    const places = [whole, asKey, inText].find(({ size }) => size > 0) ?? inText
    return { places: [...places], isWhole: places !== inText }
  }
}

/** Gives `text` in lower case, and a URL without its scheme and `www.`. */
export function toComparable(text: string): string {
  return toVisible(text)
    .trim()
    .toLowerCase()
    .replace(/^https?:\/\/(?=.)/, '')
    .replace(/^www\.(?=.)|(?<=.)\/$/g, '')
}

/** Gives `raw` with its escapes decoded, also those of JSON inside JSON. */
export function toReadable(raw: string): string {
  if (!/\\[u/]/.test(raw)) return toVisible(raw)
  const { text } = decodeEscapes(raw)
  return toVisible(/\\[u/]/.test(text) ? decodeEscapes(text).text : text)
}

/** Makes the test of whether a value stands whole in a readable text. `phones` caches the numbers of each text. */
export function toFinder(
  target: Target,
  phones = new Map<string, Set<string>>(),
): (text: string) => boolean {
  const { kind, value } = target
  if (value.length > MAX_VALUE) return () => false
  if (kind === 'phone') {
    const spellings = listSpellings(target)
    return (text) => {
      const found =
        phones.get(text) ?? new Set(findPhones(text).map(({ value }) => `phone ${value}`))
      phones.set(text, found)
      return spellings.some((spelling) => found.has(spelling))
    }
  }
  const forms = kind === 'host' ? [value, domainToUnicode(value) || value] : [value]
  const source =
    kind === 'iban' ? [...value].join('[ -]{0,2}') : [...new Set(forms)].map(escapeRegExp).join('|')
  const expression = new RegExp(source, 'gi')
  const [joinsBefore, joinsAfter] = JOINS[kind === 'value' ? kind : 'named']
  return (text) => {
    expression.lastIndex = 0
    for (let found: RegExpExecArray | null; (found = expression.exec(text)); ) {
      const before = text.slice(Math.max(0, found.index - 8), found.index)
      const after = text.slice(expression.lastIndex, expression.lastIndex + 3)
      const lead = before.replace(kind === 'email' ? /\\[nrt]$/ : /\\[nrt]$|\bwww\.$/i, ' ')
      if (!joinsBefore.test(lead) && !joinsAfter.test(after)) return true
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
