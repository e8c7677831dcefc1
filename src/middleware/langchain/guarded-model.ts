/** Stands between an agent and its model, behind every other middleware. */
import { AIMessage, type BaseMessage } from '@langchain/core/messages'
import { type Runnable, RunnableBinding, type RunnableConfig } from '@langchain/core/runnables'
import { withoutReaders } from './readers.js'

type Model = Runnable & { bindTools?(...args: unknown[]): Runnable }

export interface ModelGuard {
  /** Gives what the model may get of the messages that it is about to be sent. */
  check(messages: BaseMessage[]): Promise<BaseMessage[]>
  /** The same for the tools that it is about to be given. */
  maskTools(tools: unknown[]): unknown[]
  /** Whether its reply has to be kept from the agent's streams. `check` may change that. */
  holdsReply(): boolean
}

/** railtrace's own copies of replies. The model's object may also be in a cache, and stays as it is. */
const copies = new WeakSet<object>()

/**
 * Wraps `model` so that `guard` checks its input, and so that it answers with a copy of its reply. Until the agent
 * has bound its tools, the wrapper has to look like the model, since the agent reads the model's profile.
 */
export function guardModel<M>(model: M, guard: ModelGuard): M {
  return ((model as Model).bindTools ? intercept : bind)(model as Model, guard) as M
}

function intercept(model: Model, guard: ModelGuard): Model {
  const { bindTools } = model
  const own: Record<PropertyKey, unknown> = {
    __proto__: null,
    bindTools:
      bindTools &&
      ((tools: unknown[], ...rest: unknown[]) =>
        bind(bindTools.call(model, guard.maskTools(tools), ...rest), guard)),
    async invoke(messages: BaseMessage[], config?: RunnableConfig) {
      const checked = Array.isArray(messages) ? await guard.check(messages) : messages
      const reply = await model.invoke(
        checked,
        guard.holdsReply() ? withoutReaders(config) : config,
      )
      const copy = Object.create(
        Object.getPrototypeOf(reply),
        Object.getOwnPropertyDescriptors(reply),
      )
      copies.add(copy)
      return copy
    },
  }
  return new Proxy(model, { get: (_, key) => own[key] ?? Reflect.get(model, key) })
}

/** A model's own `withConfig` makes a model with no guard, and a binding in a binding cannot take tools. */
function bind(model: Runnable, guard: ModelGuard): Runnable {
  const { bound, config, kwargs, configFactories } = RunnableBinding.isRunnableBinding(model)
    ? model
    : new RunnableBinding({ bound: model, config: {} })
  return new RunnableBinding({ bound: intercept(bound, guard), kwargs, configFactories, config })
}

/**
 * Overwrites the message that the agent holds with `checked`, and returns it. That is possible only if the message
 * is one of railtrace's copies.
 */
export function replaceReply(
  held: BaseMessage | undefined,
  checked: AIMessage,
): AIMessage | undefined {
  if (held === checked) return checked
  if (!held || !copies.has(held)) return undefined
  for (const key of Reflect.ownKeys(held)) Reflect.deleteProperty(held, key)
  return Object.assign(Object.setPrototypeOf(held, AIMessage.prototype), checked)
}
