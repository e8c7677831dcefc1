/** A request as the engine reads it. Each adapter fills one from its own format. */

import { isRecord, type Json } from '../util/json.js'
import { definitionAt } from './definitions.js'
import { Field, type FieldOptions } from './field.js'
import type { Pdf, Unread } from './media.js'
import type { MessageTexts, Role } from './message-texts.js'
import type { Message, ToolCall } from './messages.js'
import { hasText, type Place, placeAt, restOf } from './places.js'
import type { CallPlace } from './tool-calls.js'

const ROLES = ['system', 'developer', 'assistant', 'tool', 'function'] as const

/** A role that railtrace does not know is checked as the user's. */
export function toMessageRole(role: unknown): Message['role'] {
  const typed = String(role).trim().toLowerCase()
  return ROLES.find((known) => known === typed) ?? 'user'
}

export function toRole(role: Message['role']): Role {
  return role === 'developer' ? 'system' : role === 'function' ? 'tool' : role
}

/** The settings that a provider puts before the messages, as it does the tools. */
const DEFINITION = /format|schema|config|^functions$|^(?:tool_choice|function_call|text)$/i
/** The settings by which a provider tells one end user from another. */
const IDENTITY = /^(?:user(?:_?id)?|safety_?identifier|prompt_?cache_?key)$/i

export class Prompt {
  /** The fields, in the order in which the model reads them. */
  readonly fields: Field[] = []
  /** A view for rails and results, kept up to date as fields are set. */
  readonly messages: Message[]
  /** The model's earlier replies, by the index of their messages. */
  readonly replies = new Map<number, MessageTexts>()
  /** The provider's names for turns that it holds, each with the index of the message where those turns stand. */
  readonly heldTurns = new Map<string, number>()
  /** Set if the request shows those turns all the same. */
  showsHeld = false
  /** Set if no later request will repeat these messages, so that their tokens may be numbered by chance. */
  sendsOnlyNew = false
  /** Results from this message on may be new to the model, even if another call follows them. */
  newResultsFrom = Number.POSITIVE_INFINITY
  /** Set if the request has a shape in which text would pass its rails unseen. */
  problem: TypeError | undefined
  /** Set if the provider runs a tool of its own, whose result is in no message. */
  hasRunTool = false
  /** Gives the tools that the request offers, as its protocol has them. */
  listTools?: (() => Json) | undefined
  /** Whether the request has to be written anew. */
  isChanged = false

  /** The kinds of content that no rail reads. */
  readonly unread = new Set<Unread>()
  /** The PDFs that have not been read yet. `add` makes a field of one's text, beside those of its message. */
  readonly pdfs: { data: Pdf['data']; add(text: string, problem?: TypeError): void }[] = []

  readonly #calls = new Map<unknown, CallPlace>()
  /** For each message: how many replies have begun up to and including it. */
  readonly #turns: number[] = []
  #definitions = 0

  /** `earlier` are messages that rails see, and that have been checked. */
  constructor(earlier: readonly Message[] = []) {
    this.messages = earlier.slice()
  }

  /** Whether the model reads text that `messages` does not show: earlier turns, or what a provider's own tool gave. */
  get hasHiddenText(): boolean {
    return this.hasRunTool || (this.heldTurns.size > 0 && !this.showsHeld)
  }

  /**
   * A method, since V8 allocates a function that is assigned to a property in its old heap. That would keep the whole
   * request alive.
   */
  offerTools(list: () => Json): void {
    this.listTools = list
  }

  /** Notes that the request continues from a turn that the provider holds, and repeats none before it. */
  continueFrom(name: unknown): void {
    if (!name) return
    this.heldTurns.set(String(name), 0)
    this.sendsOnlyNew = true
  }

  /** The number of the turn in which this message was first sent. */
  findTurn(index: number | undefined): number {
    return index === undefined || this.sendsOnlyNew ? 0 : (this.#turns[index] ?? 0)
  }

  /** Where a protocol gives a call no ID, its tool's name stands in. */
  isCallId(id: string): boolean {
    return this.#calls.get(id)?.call.function.name !== id.split('#')[0]
  }

  /** Adds a message. `view` gives it in the chat format, from the adapter's copy as that is then. */
  add(texts: MessageTexts, view: () => Message = () => toReplyView(texts)): void {
    const { role, said, beside, calls, problem } = texts
    const message = view()
    const index = this.messages.push(message) - 1
    const startsTurn = role === 'assistant' && this.messages[index - 1]?.role !== 'assistant'
    this.#turns[index] = (this.#turns[index - 1] ?? 0) + Number(startsTurn)
    if (role === 'assistant') this.replies.set(index, texts)
    for (const name of texts.heldTurns) this.heldTurns.set(name, index)
    const onSet = () => {
      this.isChanged = true
      this.messages[index] = view()
    }
    const answered = role === 'tool' ? this.#calls.get(message.tool_call_id) : undefined
    const add = (kind: FieldOptions['kind'], places: Place[], call = answered, own = onSet) =>
      this.fields.push(new Field(places, { role, kind, index, call, problem, onSet: own }))
    if (said.length > 0 || problem) add('said', said)
    if (beside.length > 0) add('beside', beside)
    for (const [at, place] of calls.entries()) {
      this.#calls.set(place.call.id, place)
      // A view that lists these calls needs only the one replaced. Making it anew for each would be quadratic.
      const isListed = message.tool_calls?.[at] === place.call
      const onSetListed = () => {
        this.isChanged = true
        ;(this.messages[index]?.tool_calls as ToolCall[])[at] = place.call
      }
      add('call', [place], place, isListed ? onSetListed : onSet)
    }
    this.#addMedia(texts, { role, kind: 'said', index, call: answered, onSet })
    this.hasRunTool ||= texts.hasRunTool
    this.problem ??= texts.misplaced
  }

  /** Adds a tool's result, which rails see as its texts on lines of their own. */
  addResult(texts: MessageTexts, callId: string): void {
    this.add(texts, () => ({
      role: 'tool',
      tool_call_id: callId,
      content: texts.said.map(({ text }) => text).join('\n'),
    }))
  }

  /** Adds a text of the user's that stands outside the messages, such as a prediction. */
  addText(texts: MessageTexts): void {
    const { said, beside, problem } = texts
    this.#addOutside([...said, ...beside], { role: 'user', kind: 'said', problem })
    this.#addMedia(texts, { role: 'user', kind: 'said', onSet: () => void (this.isChanged = true) })
  }

  /** Adds the definitions of tools, which the model reads before all else. */
  addDefinitions(places: readonly Place[]): void {
    if (places.length === 0) return
    this.addSetting(places, 'definition')
    this.fields.splice(this.#definitions++, 0, this.fields.pop() as Field)
  }

  /** Adds a text that the provider gets outside the messages. */
  addSetting(places: readonly Place[], kind: FieldOptions['kind'] = 'setting'): void {
    this.#addOutside(places, { role: 'system', kind })
  }

  /** Adds the setting at `holder[key]`, if it has any text. */
  addSettingAt(holder: Json, key: string): void {
    const value = holder[key]
    if (typeof value === 'number' || !hasText(value)) return
    const ids =
      key === 'metadata' && isRecord(value)
        ? Object.keys(value).filter((name) => IDENTITY.test(name))
        : []
    for (const name of ids) this.addSetting([placeAt(value, name)], 'identity')
    if (ids.length > 0) this.addSetting(restOf(value, new Set(ids)))
    else if (DEFINITION.test(key)) this.addDefinitions(definitionAt(holder, key))
    else this.addSetting([placeAt(holder, key)], IDENTITY.test(key) ? 'identity' : 'setting')
  }

  /** Makes the first `count` parts of `field` a field of their own, and returns that. */
  split(field: Field, count: number): Field {
    const halves = field.split(count)
    this.fields.splice(this.fields.indexOf(field), 1, ...halves)
    return halves[0]
  }

  #addMedia({ unread, pdfs }: MessageTexts, options: FieldOptions): void {
    for (const kind of unread) this.unread.add(kind)
    for (const { data, replace } of pdfs) {
      const add = (text: string, problem?: TypeError) => {
        const place = { text, set: (rewrite: string) => replace((place.text = rewrite)) }
        const field = new Field([place], { ...options, problem, isFile: true })
        const last = this.fields.findLastIndex(({ index }) => index === options.index)
        this.fields.splice(last === -1 ? this.fields.length : last + 1, 0, field)
      }
      this.pdfs.push({ data, add })
    }
  }

  #addOutside(places: readonly Place[], options: FieldOptions): void {
    const onSet = () => void (this.isChanged = true)
    if (places.length > 0) this.fields.push(new Field(places, { ...options, onSet }))
  }
}

/** An earlier reply: its texts and tool calls. */
function toReplyView({ said, calls }: MessageTexts): Message {
  const content = said.map(({ text }) => ({ type: 'text', text }))
  return { role: 'assistant', content, tool_calls: calls.map(({ call }) => call) }
}
