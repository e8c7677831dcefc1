import type { Timing, Usage } from '../verdict/record.js'
import type { Message } from './messages.js'

/** What a model answered. */
export interface ModelReply {
  message: Message
  usage?: Usage | undefined
  id?: string | undefined
  /** The model that answered, as the provider names it. */
  model?: string | undefined
  finishReason?: string | undefined
  /** The provider's chat completion, if it sent one. The server passes on its other fields. */
  raw?: unknown
}

/** A model's reply, and when the call ran. */
export interface TimedLLMResponse extends ModelReply, Timing {}
