import { type Attributes, type Context, type Span, SpanKind } from '@opentelemetry/api'
import type { Message, ModelReply } from '../content/messages.js'
import { enterModel, getScope, type Scope } from '../context/scope.js'
import { truncate } from '../util/text.js'
import { messagesAttribute } from './content.js'
import { errorType, isBlock } from './errors.js'
import { type Instruments, withConfig } from './metrics.js'
import { ATTR, SPAN } from './names.js'
import { settings } from './settings.js'
import { IdSpan, type SpanEnd } from './span.js'

export type ChatEnding =
  { readonly reply: ModelReply } | { readonly error: unknown; readonly cancelled: boolean }

/** On a model: says whether another instrumentation counts its calls and tokens. */
export const COUNTED_ELSEWHERE = Symbol.for('railtrace.counted-elsewhere')

export interface NamedModel {
  readonly name: string
  readonly provider?: string | undefined
  readonly [COUNTED_ELSEWHERE]?: () => boolean
}

/** A call that railtrace itself makes to a model. Its context keeps the IDs out of baggage. */
export class ChatSpan extends IdSpan<ChatEnding> {
  readonly #model: NamedModel
  readonly #messages: readonly Message[]
  readonly #counts: boolean
  readonly #scope: Scope

  constructor(model: NamedModel, messages: readonly Message[], parent: Context) {
    super(
      { name: SPAN.chat(model.name), kind: SpanKind.CLIENT, attributes: describeModel(model) },
      enterModel(parent),
    )
    this.#model = model
    this.#scope = getScope(parent)
    this.#messages = messages
    this.#counts = !model[COUNTED_ELSEWHERE]?.()
  }

  protected describe(span: Span, ending: ChatEnding): SpanEnd {
    const { captureContent } = settings()
    if (captureContent) span.setAttribute(ATTR.inputMessages, messagesAttribute(this.#messages))
    if ('error' in ending) return { fault: hasFailed(ending) ? ending : undefined }
    const { id, model, finishReason, message } = ending.reply
    const usage = this.#counts ? ending.reply.usage : undefined
    if (id) span.setAttribute(ATTR.responseId, id)
    if (typeof model === 'string' && model) span.setAttribute(ATTR.responseModel, truncate(model))
    if (finishReason) span.setAttribute(ATTR.finishReasons, [finishReason])
    if (usage?.inputTokens !== undefined) span.setAttribute(ATTR.inputTokens, usage.inputTokens)
    if (usage?.outputTokens !== undefined) span.setAttribute(ATTR.outputTokens, usage.outputTokens)
    if (captureContent)
      span.setAttribute(ATTR.outputMessages, messagesAttribute([message], finishReason))
    return {}
  }

  protected report(ending: ChatEnding, instruments: Instruments | undefined, seconds: number) {
    const { config, within, railName, railTokens } = this.#scope
    const usage = 'reply' in ending ? ending.reply.usage : undefined
    if (railTokens) {
      railTokens.input += usage?.inputTokens ?? 0
      railTokens.output += usage?.outputTokens ?? 0
    }
    if (!instruments || !this.#counts) return
    const labels = Object.assign(describeModel(this.#model), withConfig(config)) as Attributes
    if (within === 'rail') labels[ATTR.railName] = railName
    if ('error' in ending && hasFailed(ending)) labels[ATTR.errorType] = errorType(ending.error)
    instruments.clientDuration.record(seconds, labels)
    for (const type of ['input', 'output'] as const) {
      const tokens = usage?.[`${type}Tokens`]
      if (tokens !== undefined) instruments.recordTokens(type, tokens, labels)
    }
  }
}

function hasFailed({ error, cancelled }: { error: unknown; cancelled: boolean }): boolean {
  return !cancelled && !isBlock(error)
}

function describeModel({ name, provider }: NamedModel): Attributes {
  const attributes: Attributes = { [ATTR.genAiOperation]: 'chat', [ATTR.requestModel]: name }
  if (provider) attributes[ATTR.provider] = provider
  return attributes
}
