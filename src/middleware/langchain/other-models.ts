/**
 * Keeps values from the models that other middleware asks, as summarization and the tool selector do. They read the
 * thread, which has the real values, and LangChain has no hook around their calls. So this wraps the chat models'
 * base class, and acts only inside the graph of an agent that lists railtrace's middleware.
 */
import { AsyncResource } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'
import { BaseChatModel } from '@langchain/core/language_models/chat_models'
import type { BaseMessage } from '@langchain/core/messages'
import { AsyncLocalStorageProviderSingleton as configs } from '@langchain/core/singletons'
import * as langgraph from '@langchain/langgraph'
import { z } from 'zod'
import { currentContext } from '../../context/manager.js'
import { adoptThread, getScope } from '../../context/scope.js'
import { type Engine, listDataRails, withRails } from '../../engine/engine.js'
import { RailsBlockedError } from '../../engine/errors.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import type { Json } from '../../util/json.js'
import { readMessages } from './messages.js'
import { Replay, withoutStreaming } from './readers.js'
import { checkMessage } from './reply.js'

type Generate = BaseChatModel['generate']
type Input = Parameters<BaseChatModel['invoke']>[0]

const toMessages = (input: Input): BaseMessage[] =>
  (BaseChatModel as Json)._convertInputToPromptValue(input).toChatMessages()

/**
 * The state keys of the middlewares. In a graph, each holds the ID of its engine, and is never saved in a checkpoint.
 */
const keys = new Set<string>()
const engines = new Map<string, WeakRef<Engine>>()
const forgotten = new FinalizationRegistry<string>((id) => engines.delete(id))

/** Gives the state fields through which a side model's call finds the data rails of the middleware `name`. */
export function guardOtherModels(given: Engine, name: string) {
  const dataRails = listDataRails(given)
  if (dataRails.length === 0) return {}
  const engine = withRails(given, ['input'], () =>
    dataRails.map((rail) => ({ ...rail, roles: undefined })),
  )
  if (keys.size === 0) wrapBaseClass()
  const [key, id] = [`_railtraceRails ${name}`, randomUUID()]
  keys.add(key)
  engines.set(id, new WeakRef(engine))
  forgotten.register(engine, id)
  // The graph holds this function, and so keeps the engine alive.
  const schema = z.string().default(() => engine && id)
  const untracked = new langgraph.UntrackedValue(schema as never, { guard: false })
  // LangChain takes each private field of a middleware for a schema.
  return { [key]: Object.assign(z.string().optional(), untracked) }
}

function wrapBaseClass(): void {
  const base: Json = BaseChatModel.prototype
  const { generate, _streamIterator: stream, streamEvents } = base
  base.generate = function (this: BaseChatModel, ...[all, ...rest]: Parameters<Generate>) {
    const config = findConfig(rest[0])
    const guarded = listEngines(config).reduce<Generate>(
      (inner, engine) => (given) => guard(engine, config, given, inner),
      (checked) => generate.call(this, checked, ...rest),
    )
    return guarded(all)
  }
  // These two do not go through `generate`.
  base._streamIterator = async function* (this: BaseChatModel, input: Input, options: Json) {
    const whole = await invokeIfGuarded(this, input, options)
    yield* whole ? [whole] : stream.call(this, input, options)
  }
  base.streamEvents = function (this: BaseChatModel, input: Input, options: Json, more: unknown) {
    if (/^v[12]$/.test(options?.version) || listEngines(findConfig(options)).length === 0)
      return streamEvents.call(this, input, options, more)
    // The events may be read from outside the agent's node.
    const invoke = AsyncResource.bind(() => invokeIfGuarded(this, input, options))
    const value = (...args: unknown[]) => readEvents(this, invoke, args)
    return streamEvents.call(
      Object.create(this, { _streamChatModelEvents: { value } }),
      input,
      options,
    )
  }
}

/** A streamed call with values is made whole, as for a model that cannot stream. Any other gives `undefined`. */
async function invokeIfGuarded(model: BaseChatModel, input: Input, options: Json) {
  for (const engine of listEngines(findConfig(options)))
    if (await mayHaveValues(engine, toMessages(input))) return model.invoke(input, options)
  return undefined
}

async function* readEvents(model: BaseChatModel, invoke: () => Promise<Json>, args: unknown[]) {
  const whole = await invoke()
  yield* ((whole ? new Replay(whole) : model) as Json)._streamChatModelEvents(...args)
}

/** Inside a stream, LangChain has the node's configuration only in the call's options. */
const findConfig = (options: unknown): Json => configs.getRunnableConfig() ?? options

function listEngines(config: Json): Engine[] {
  const read = config?.configurable?.__pregel_read
  const node = config?.metadata?.langgraph_node
  // Skip the agent's own call, which has been checked, and the calls of tools and rails, which get only what they may
  // see.
  if (!read || node === 'tools' || /model|rail/.test(getScope(currentContext()).within ?? ''))
    return []
  const ids: unknown[] = Object.values(read([...keys]) ?? {})
  return ids.flatMap((id) => engines.get(id as string)?.deref() ?? [])
}

async function guard(
  engine: Engine,
  config: Json,
  prompts: Parameters<Generate>[0],
  generate: Generate,
) {
  const all = prompts.map(toMessages)
  if (!(await mayHaveValues(engine, all.flat()))) return generate(prompts)
  const parent = adoptThread(currentContext(), config.configurable.thread_id)
  const call = new GuardedCall(engine, 'generate', parent, {
    isInner: true,
    signal: config.signal,
    context: config.context,
  })
  return call.run(async () => {
    const checked: BaseMessage[][] = []
    for (const messages of all) {
      const { prompt, write } = readMessages(messages)
      // Only withhold here. Whether a new message blocks is decided at the agent's own model call.
      await withoutStreaming(() => call.input(prompt, { onlyWithholds: true }))
      if (call.isBlocked) throw new RailsBlockedError(await call.end())
      checked.push(write())
    }
    const result = await call.callModel(() => generate(checked))
    for (const generation of result.generations.flat() as Json[]) {
      generation.message = await checkMessage(call, generation.message)
      generation.text = generation.message.text
    }
    await call.end()
    return result
  })
}

/** A call with nothing to hide stays as it is, and is no round trip. */
async function mayHaveValues(engine: Engine, messages: BaseMessage[]): Promise<boolean> {
  const { fields, pdfs } = readMessages(messages).prompt
  for (const { detection } of listDataRails(engine))
    for (const { text } of fields) if ((await detection?.hide?.(text)) !== text) return true
  return pdfs.length > 0
}
