/** Keeps a model's raw reply from the graph's message stream and from its checkpoints. */
import { AIMessage, type BaseMessage } from '@langchain/core/messages'
import { type Runnable, RunnableBinding } from '@langchain/core/runnables'
import { AsyncLocalStorageProviderSingleton as configs } from '@langchain/core/singletons'

type Model = Runnable & { bindTools?(...args: unknown[]): Runnable }

const NO_STREAM = 'nostream'
/** railtrace's own copies of replies. The model's object may also be in a cache, and stays as it is. */
const copies = new WeakSet<object>()

/**
 * `model`, with its tokens kept out of the stream, and answering with a copy of its reply. The tag
 * goes on as the agent binds its tools: until then the agent has to see the model, for its profile.
 */
export function guardModel<M>(model: M): M {
  return ((model as Model).bindTools ? intercept(model as Model) : tag(model as Model)) as M
}

function intercept(model: Model): Model {
  const { bindTools } = model
  const own: Record<PropertyKey, unknown> = {
    __proto__: null,
    bindTools: bindTools && ((...args: unknown[]) => tag(bindTools.apply(model, args))),
    async invoke(...args: Parameters<Model['invoke']>) {
      const reply = await model.invoke(...args)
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

/** A model's own `withConfig` drops tags, and a binding in a binding cannot take tools. */
function tag(model: Runnable): Runnable {
  const { bound, config, kwargs, configFactories } = RunnableBinding.isRunnableBinding(model)
    ? model
    : new RunnableBinding({ bound: model, config: {} })
  const tags = [...(config.tags ?? []), NO_STREAM]
  return new RunnableBinding({
    bound: intercept(bound),
    kwargs,
    configFactories,
    config: { ...config, tags },
  })
}

/** Makes the message that the agent holds read as `checked`, and returns it. It cannot if that is not railtrace's. */
export function replaceReply(
  held: BaseMessage | undefined,
  checked: AIMessage,
): AIMessage | undefined {
  if (held === checked) return checked
  if (!held || !copies.has(held)) return undefined
  for (const key of Reflect.ownKeys(held)) Reflect.deleteProperty(held, key)
  return Object.assign(Object.setPrototypeOf(held, AIMessage.prototype), checked)
}

/** Runs rails so that the tokens of a model which one of them asks stay out of the stream. */
export function withoutStreaming<T>(run: () => T): T {
  const config = configs.getRunnableConfig()
  const callbacks = config?.callbacks?.copy?.()
  if (!callbacks) return run()
  callbacks.addTags([NO_STREAM])
  return configs.runWithConfig({ ...config, callbacks }, run, true)
}
