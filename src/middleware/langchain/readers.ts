import type { CallbackManager, CallbackManagerForLLMRun } from '@langchain/core/callbacks/manager'
import { BaseChatModel } from '@langchain/core/language_models/chat_models'
import { type AIMessage, AIMessageChunk, type BaseMessage } from '@langchain/core/messages'
import { ChatGenerationChunk } from '@langchain/core/outputs'
import type { RunnableConfig } from '@langchain/core/runnables'
import { AsyncLocalStorageProviderSingleton as configs } from '@langchain/core/singletons'

/** `stream` with `messages` takes a reply from the node's output too, so it needs no replay. */
const FROM_OUTPUT = 'StreamMessagesHandler'
const REPLAYED = ['event_stream_tracer', 'log_stream_tracer', 'StreamProtocolMessagesHandler']

/** `config` with those of its handlers that pass `test`. */
function withHandlers(config: RunnableConfig, test: (name: string) => boolean): RunnableConfig {
  const { callbacks } = config
  if (!callbacks || Array.isArray(callbacks)) return config
  const kept = callbacks.copy()
  for (const handler of callbacks.handlers) if (!test(handler.name)) kept.removeHandler(handler)
  return { ...config, callbacks: kept }
}

export function withoutReaders(config: RunnableConfig = {}): RunnableConfig {
  return withHandlers(config, (name) => name !== FROM_OUTPUT && !REPLAYED.includes(name))
}

/** Runs rails, or a model call, so that no token of a model that they ask reaches a stream. */
export function withoutStreaming<T>(run: () => T): T {
  const config = configs.getRunnableConfig()
  return config?.callbacks ? configs.runWithConfig(withoutReaders(config), run, true) : run()
}

/** Shows `reply` to the readers of events, as if the model `name` had answered `asked` with it in one piece. */
export async function replay(reply: AIMessage, asked: BaseMessage[], name?: string): Promise<void> {
  const config = withHandlers(configs.getRunnableConfig() ?? {}, (each) => REPLAYED.includes(each))
  if ((config.callbacks as CallbackManager | undefined)?.handlers?.length)
    await new Replay(reply).invoke(asked, { ...config, runName: name })
}

/** A model that answers with `reply`, in one piece. */
export class Replay extends BaseChatModel {
  readonly #reply: AIMessage

  constructor(reply: AIMessage) {
    super({})
    this.#reply = reply
  }

  _llmType(): string {
    return 'railtrace'
  }

  async _generate() {
    return { generations: [{ text: this.#reply.text, message: this.#reply }] }
  }

  override async *_streamResponseChunks(_: unknown, __: unknown, run?: CallbackManagerForLLMRun) {
    const chunk = toChunk(this.#reply)
    await run?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk })
    yield chunk
  }
}

function toChunk(reply: AIMessage): ChatGenerationChunk {
  const { id, text, content, additional_kwargs, response_metadata, usage_metadata } = reply
  // With an index, a call would share its block with the text, and be lost.
  const tool_call_chunks = reply.tool_calls?.map(({ id, name, args }) => ({
    id,
    name,
    args: JSON.stringify(args),
  }))
  const fields = { id, content, additional_kwargs, response_metadata, usage_metadata }
  return new ChatGenerationChunk({
    text,
    message: new AIMessageChunk({ ...fields, tool_call_chunks }),
  })
}
