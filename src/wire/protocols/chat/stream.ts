import type { ToolCall } from '../../../content/messages.js'
import { StreamedCalls } from '../../../content/streamed-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { DONE, type ServerEvent } from '../../events.js'
import { StreamedArguments } from '../../pieces.js'
import type { Delta, Piece, Refusal, StreamReader } from '../../protocol.js'
import { Rewrite } from '../../rewrites.js'
import { findArguments, followRewrite, listCalls, readChoice, readEnvelope } from './message.js'

class Choice {
  readonly content = new Rewrite()
  readonly calls = new StreamedCalls()
  readonly arguments = new Map<ToolCall, StreamedArguments>()
  /** The blocks of reasoning that have not ended. */
  reasoning: unknown[] = []
}

export class ChatStream implements StreamReader {
  readonly #request: Json
  readonly #choices = new Map<number, Choice>()
  readonly #finished = new Set<Choice>()
  #head: Json
  #usage: Json
  #isDone = false
  #endsInUsage = false

  constructor(request: Json) {
    this.#request = request
  }

  get isComplete(): boolean {
    // Some providers give no finish reason. Their last chunk has the usage.
    return (
      (this.#isDone && this.#endsInUsage) ||
      (this.#finished.size > 0 && this.#finished.size === this.#choices.size)
    )
  }

  read({ data, text }: ServerEvent): Piece[] {
    this.#isDone ||= text === DONE.text
    if (!data) return []
    if (data.id) this.#head ??= { id: data.id, created: data.created, model: data.model }
    this.#endsInUsage = Boolean(data.usage) || (this.#endsInUsage && !data.choices?.length)
    this.#usage = data.usage ?? this.#usage
    const pieces = readEnvelope(data)
    for (const choice of toList(data.choices))
      if (isRecord(choice)) pieces.push(...this.#readChoice(choice))
    return pieces
  }

  #readChoice(choice: Json): Piece[] {
    const state = this.#find(choice)
    const pieces = readChoice(choice, Number(choice.index) || 0, state.content, true)
    for (const call of listCalls(choice.delta ?? {})) pieces.push(readCall(state, call))
    if (choice.finish_reason) this.#finished.add(state)

    if (state.reasoning.length === 0 && !pieces.some(({ type }) => type === 'reasoning'))
      return pieces
    // Reasoning has no end of its own. It is over when something else follows.
    const blocks = pieces.filter(({ type }) => type === 'reasoning').map(({ block }) => block)
    const movesOn = pieces.some(({ type }) => type === 'text' || type === 'tool_piece')
    const ended = movesOn ? state.reasoning.filter((block) => !blocks.includes(block)) : []
    state.reasoning = [...new Set(movesOn ? blocks : [...state.reasoning, ...blocks])]
    return [...ended.map((block): Piece => ({ type: 'end', block })), ...pieces]
  }

  findDelta({ choices, usage }: Json): Delta | undefined {
    const { delta, finish_reason, logprobs } = (choices?.length === 1 && !usage && choices[0]) || {}
    const filled = isRecord(delta)
      ? Object.keys(delta).filter((key) => delta[key] && key !== 'role')
      : []
    if (finish_reason || logprobs || filled.length !== 1) return undefined
    const key = filled[0] as string
    if (/^(?:content|reasoning(?:_content)?)$/.test(key) && typeof delta[key] === 'string')
      return { holder: delta, key, isCall: false }
    const [call, ...more] = toList(delta.tool_calls)
    const goesOn =
      typeof call?.function?.arguments === 'string' && !call.function.name && more.length === 0
    return goesOn ? { holder: call.function, key: 'arguments', isCall: true } : undefined
  }

  end(): Piece[] {
    return [...this.#choices.values()].flatMap((choice) =>
      [...choice.arguments].map(([call, streamed]) =>
        streamed.toPiece(call.id, call.function.name),
      ),
    )
  }

  isLast({ data, text }: ServerEvent): boolean {
    return (
      text === DONE.text || (Boolean(data?.choices?.[0]?.finish_reason) && !(this.#request.n > 1))
    )
  }

  isEnd({ text }: ServerEvent): boolean {
    return text === DONE.text
  }

  write({ data }: ServerEvent, modified: boolean): boolean {
    if (modified)
      for (const choice of toList(data?.choices).filter(isRecord))
        followRewrite(choice, this.#find(choice).content)
    return true
  }

  refuse({ text, id, guardrails }: Refusal): ServerEvent[] {
    const head = { ...toHead(id, this.#request), ...this.#head, object: 'chat.completion.chunk' }
    const open = this.#choices.size > 0 ? [...this.#choices] : [[0, new Choice()] as const]
    const key = toRefusalKey(this.#request)
    const says = open.map(([index, { content }]) => ({
      index,
      delta: {
        role: 'assistant',
        [key]: content.checked && key === 'content' ? `\n\n${text}` : text,
      },
      finish_reason: null,
    }))
    const ends = open.map(([index]) => ({ index, delta: {}, finish_reason: 'content_filter' }))
    const usage = this.#request.stream_options?.include_usage && this.#usage
    const chunks = [
      { choices: says },
      { choices: ends, guardrails },
      ...(usage ? [{ choices: [], usage }] : []),
    ]
    return [...chunks.map((chunk) => ({ data: { ...head, ...chunk } })), DONE]
  }

  #find(choice: Json): Choice {
    const index = Number(choice.index) || 0
    if (!this.#choices.has(index)) this.#choices.set(index, new Choice())
    return this.#choices.get(index) as Choice
  }
}

function readCall({ calls, arguments: all }: Choice, piece: Json): Piece {
  const { holder, where } = findArguments(piece)
  const json = typeof holder[where.key] === 'string' ? holder[where.key] : undefined
  const call = calls.add({
    index: piece.index,
    id: piece.id,
    function: { name: holder.name, arguments: json },
  })
  if (!all.has(call)) all.set(call, new StreamedArguments(where))
  return (all.get(call) as StreamedArguments).add(holder, where.key)
}

/** A client parses the content of a structured reply, so the protocol has another field for its refusal. */
export function toRefusalKey({ response_format }: Json) {
  return /^json/.test(response_format?.type) ? 'refusal' : 'content'
}

/** The fields that a reply of railtrace's own begins with. */
export function toHead(id: string, { model }: Json) {
  return { id: `chatcmpl-${id}`, created: Math.floor(Date.now() / 1000), model }
}
