import { type Runnable, RunnableBinding } from '@langchain/core/runnables'

type Model = Runnable & { bindTools?(...args: unknown[]): Runnable }

/**
 * `model`, with its tokens kept out of the graph's message stream. The tag goes on as the agent binds
 * its tools, because until then the agent has to see the model itself, to read its profile.
 */
export function unstreamed<M>(original: M): M {
  const model = original as Model
  const { bindTools } = model
  if (!bindTools) return tagged(model) as M
  return new Proxy(model, {
    get: (_, key) =>
      key === 'bindTools'
        ? (...args: unknown[]) => tagged(bindTools.apply(model, args))
        : Reflect.get(model, key),
  }) as M
}

/** A model's own `withConfig` drops tags, and a binding in a binding cannot take tools. */
function tagged(model: Runnable): Runnable {
  const { bound, config, kwargs, configFactories } = RunnableBinding.isRunnableBinding(model)
    ? model
    : new RunnableBinding({ bound: model, config: {} })
  const tags = [...(config.tags ?? []), 'nostream']
  return new RunnableBinding({ bound, kwargs, configFactories, config: { ...config, tags } })
}
