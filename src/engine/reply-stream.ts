import { Readable } from 'node:stream'
import { type Context, context } from '@opentelemetry/api'
import type { ChatEnding } from '../telemetry/chat-span.js'
import { settings } from '../telemetry/settings.js'
import { validate } from '../util/validate.js'
import { type ToolCall, textOf } from '../verdict/messages.js'
import type { ModelReply } from '../verdict/record.js'
import { Cancellation } from './cancellation.js'
import { assistantMessage, beginCall, checkable, type ModelCall } from './model-call.js'
import { deltaSchema } from './schemas.js'
import type { Model, ModelDelta, ModelRequest } from './types.js'

/** A stream being read. `close` never waits, since a source that hangs would hold it up. */
export interface Source<T = unknown> {
  next(): Promise<{ done?: boolean | undefined; value?: T | undefined }>
  close(): void
}

/** Streams get their own treatment, because their iterators put a `return` behind a pending read. */
export function openSource<T>(stream: AsyncIterable<T>): Source<T> {
  const quietly = (close: () => unknown) => () => void (async () => close())().catch(() => {})
  if (stream instanceof ReadableStream) {
    const reader = stream.getReader()
    return { next: () => reader.read(), close: quietly(() => reader.cancel()) }
  }
  const iterator = stream[Symbol.asyncIterator]()
  return {
    next: async () => iterator.next(),
    close: quietly(() => (stream instanceof Readable ? stream.destroy() : iterator.return?.())),
  }
}

interface ReplyOptions {
  readonly context: Context
  readonly cancellation: Cancellation
  readonly keepText?: boolean
  readonly onEnd?: (ending: ChatEnding) => void
}

/** A streamed reply: hands on its text, and gathers everything else. */
export class ReplyStream {
  readonly #source: Source
  readonly #options: ReplyOptions
  readonly #toolCalls: ToolCall[] = []
  readonly #callAt = new Map<number, ToolCall>()
  readonly #facts: Omit<ModelReply, 'message'> = {}
  readonly #stopListening: () => void
  #text = ''
  #first: ReturnType<Source['next']> | undefined

  /** Starts the first read at once, so that a speculative call is under way. */
  constructor(source: Source, options: ReplyOptions) {
    this.#source = source
    this.#options = options
    this.#first = this.#pull()
    this.#first.catch(() => {})
    this.#stopListening = options.cancellation.onCancel((error) => {
      context.with(options.context, source.close)
      options.onEnd?.({ error, cancelled: true })
    })
  }

  /** The reply so far. It has its text only with `keepText`. */
  get reply(): ModelReply {
    return { ...this.#facts, message: assistantMessage(this.#text, this.#toolCalls) }
  }

  /** The next piece of text, or `undefined` at the end. */
  async read(): Promise<string | undefined> {
    const { cancellation, onEnd } = this.#options
    try {
      for (;;) {
        const { done, value } = await (this.#first ?? this.#pull())
        this.#first = undefined
        if (done) break
        const text = typeof value === 'string' ? value : this.#gather(value)
        if (!text) continue
        if (this.#options.keepText) this.#text += text
        return text
      }
    } catch (error) {
      onEnd?.({ error, cancelled: cancellation.cancelled })
      throw error
    }
    this.#stopListening()
    onEnd?.({ reply: this.reply })
    return undefined
  }

  #pull(): ReturnType<Source['next']> {
    const { context: inModel, cancellation } = this.#options
    return cancellation.race(context.with(inModel, this.#source.next))
  }

  #gather(value: unknown): ModelDelta['text'] {
    const delta = validate(deltaSchema, value, 'a piece of the streamed reply')
    for (const { index, id, function: piece } of delta.toolCalls ?? []) {
      let call = this.#callAt.get(index)
      // Some providers give every call index 0, and tell them apart by ID alone.
      if (!call || (id && call.id && id !== call.id)) {
        call = { id: '', type: 'function', function: { name: '', arguments: '' } }
        this.#callAt.set(index, call)
        this.#toolCalls.push(call)
      }
      call.id ||= id ?? ''
      call.function.name ||= piece?.name ?? ''
      call.function.arguments += piece?.arguments ?? ''
    }
    if (delta.id) this.#facts.id = delta.id
    if (delta.finishReason) this.#facts.finishReason = delta.finishReason
    if (delta.usage) this.#facts.usage = delta.usage
    return delta.text
  }
}

/** Opens the model's stream under a chat span. `upstream` stops it without stopping the request. */
export function streamModel(call: ModelCall, upstream: Cancellation): ReplyStream {
  const cancellation = new Cancellation()
  cancellation.follow(call.cancellation)
  cancellation.follow(upstream)
  const { model, onRecord } = call
  const { context: inModel, request, end } = beginCall({ ...call, cancellation }, 'stream')
  try {
    const source = context.with(inModel, () =>
      openSource(model.stream ? model.stream(request) : inOnePiece(model, request)),
    )
    const keepText = onRecord !== undefined || settings().captureContent
    return new ReplyStream(source, { context: inModel, cancellation, keepText, onEnd: end })
  } catch (error) {
    end({ error, cancelled: false })
    throw error
  }
}

async function* inOnePiece(model: Model, request: ModelRequest): AsyncGenerator<ModelDelta> {
  const { message, ...facts } = checkable(await model.generate(request))
  const toolCalls = message.tool_calls?.map((call, index) => ({ ...call, index }))
  yield { ...facts, text: textOf(message), toolCalls }
}
