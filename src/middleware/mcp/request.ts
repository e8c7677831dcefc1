/** A client's request and its response, which are one round trip. Or a notification or a request of the server's. */
import type { Attributes, Context } from '@opentelemetry/api'
import type { Field } from '../../content/field.js'
import { MessageTexts } from '../../content/message-texts.js'
import type { ToolCall } from '../../content/messages.js'
import { hasText } from '../../content/places.js'
import { Prompt } from '../../content/prompt.js'
import { CallPlace, JSON_ARGUMENTS, toToolCall } from '../../content/tool-calls.js'
import type { Refused } from '../../engine/checks/state.js'
import { type Engine, hasRails } from '../../engine/engine.js'
import { Facts } from '../../engine/facts.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import { noteTransportTokens } from '../../engine/hidden-values.js'
import { listToolCalls } from '../../engine/parts.js'
import type { CheckResult } from '../../engine/types.js'
import { errorType } from '../../telemetry/errors.js'
import { ATTR } from '../../telemetry/names.js'
import { copyJson, isRecord, type Json, toList } from '../../util/json.js'
import { truncate } from '../../util/text.js'
import { isFault } from '../../verdict/fault.js'
import { loosen } from './output-schema.js'
import { hasTexts, readEntry, readMessage } from './texts.js'
import type { Vaults } from './vaults.js'

export interface Settings {
  readonly engine: Engine
  readonly trusted: boolean
  readonly context?:
    | ((request: { method: string; params: Json; extra: Json }) => unknown)
    | undefined
  readonly onResult: ((result: CheckResult) => void) | undefined
}

/** What the requests of one transport share. */
export interface Side extends Settings {
  readonly transport: { readonly sessionId?: string | undefined }
  readonly vaults: Vaults
  /** By tool: the verdict on its definition, if that was blocked when it was last listed. */
  readonly refusedTools: Map<string, Refused | null>
  /** By name: the tools that were listed. */
  readonly tools: Map<string, Json>
}

/** By method: the key of the list whose entries are checked one by one. */
const LISTS = new Map([
  ['tools/list', 'tools'],
  ['prompts/list', 'prompts'],
  ['resources/list', 'resources'],
  ['resources/templates/list', 'resourceTemplates'],
])
/** These give the server's `instructions` for the model. */
const GREETS = /^(?:initialize|server\/discover)$/
const GIVES_RESULT = /^(?:tools\/call|tasks\/result)$/
const INTERNAL_ERROR = -32603

export class GuardedRequest {
  readonly #side: Side
  readonly #message: Json
  readonly #context: Context
  /** Set on the side that answers. */
  readonly #served: { extra: Json } | undefined
  #call: Promise<GuardedCall> | undefined
  #toolCall: ToolCall | undefined
  readonly #stop = new AbortController()

  constructor(side: Side, message: Json, ctx: Context, served: { extra: Json } | undefined) {
    this.#side = side
    this.#message = message
    this.#context = ctx
    this.#served = served
  }

  /** Checks the request, and has it sent on. If it may not go, gives the response that stands for it. */
  async pass(forward: (message: Json, ctx: Context) => unknown): Promise<Json> {
    let [message, ctx] = [this.#message, this.#context]
    if (message.method === 'tools/call') {
      const answer = await this.#guard(async (call) => {
        const refused = this.#findRefusedTool()
        if (refused) call.refuse(refused)
        else [message, ctx] = [await this.#checkCall(call), call.span.context]
        return call.isBlocked ? this.#refuse(await call.end()) : undefined
      })
      if (answer || this.#stop.signal.aborted) return answer
    } else {
      const params = this.#side.vaults.restore(ctx, message.params)
      if (params !== message.params) message = { ...message, params }
    }
    await forward(message, ctx)
    return undefined
  }

  /** Gives the checked response. It returns no promise if there is nothing to check. */
  checkResponse(response: Json): Json | Promise<Json> {
    const { method } = this.#message
    const copy = copyJson(response)
    const isList = isRecord(copy.result) && (LISTS.has(method) || GREETS.test(method))
    const entries = isList ? this.#listEntries(copy.result) : []
    if (method === 'tools/list')
      for (const entry of entries) this.#side.tools.set(entry.name, entry)
    const apart = [LISTS.get(method) ?? '', ...(isList ? ['instructions', 'serverInfo'] : [])]
    const texts = copy.error ? readEntry(Object(copy.error)) : readMessage(copy.result, apart)
    if (!this.#call && !(this.#checksTexts && (entries.length > 0 || hasTexts(texts))))
      return response
    return this.#checkCopy(response, copy, async (call) => {
      if (!isList || hasTexts(texts)) await this.#checkTexts(call, texts)
      if (call.isBlocked) return false
      if (isList) await this.#checkEntries(call, copy.result, entries)
      return true
    })
  }

  /** Gives the server's notification or request after its checks. If that is blocked, it gives an error response. */
  checkFromServer(): Json | Promise<Json> {
    const copy = copyJson(this.#message)
    const texts = readMessage(copy.params)
    if (!this.#checksTexts || !hasTexts(texts)) return this.#message
    return this.#checkCopy(
      this.#message,
      copy,
      async (call) => !(await this.#checkTexts(call, texts)).block,
    )
  }

  get #checksTexts(): boolean {
    return hasRails(this.#side.engine, 'tool_result') || hasRails(this.#side.engine, 'input')
  }

  #checkTexts(call: GuardedCall, texts: MessageTexts) {
    return call.input(this.#toPrompt(texts), { mayIgnoreEdits: true, skip: isTheCall })
  }

  /** Runs `check` on `copy`. `check` edits it, and returns whether it may go on. */
  #checkCopy(
    given: Json,
    copy: Json,
    check: (call: GuardedCall) => Promise<boolean>,
  ): Promise<Json> {
    const { vaults } = this.#side
    return this.#guard(async (call) => {
      const noteUris = vaults.watchUris(this.#context, copy)
      const mayGoOn = await check(call)
      noteUris()
      if (call.values) vaults.keep(this.#context, call.values.vault)
      noteTransportTokens(call.values?.turns.hidden ?? [])
      const verdict = await call.end()
      if (!mayGoOn) return this.#refuse(verdict)
      return verdict.status === 'passed' && this.#message.method !== 'tools/list' ? given : copy
    })
  }

  /** Without an error, the caller has given up. */
  cancel(error?: unknown): void {
    if (!error) this.#stop.abort()
    this.#call?.then((call) => call.fail(error)).catch(() => {})
  }

  async #checkCall(call: GuardedCall): Promise<Json> {
    const { id, params } = this.#message
    const written = toToolCall(id, params?.name, params?.arguments ?? {}, JSON_ARGUMENTS)
    const prompt = this.#toPrompt()
    call.values?.open(prompt)
    await call.begin(prompt)
    const { parts } = await call.output([{ type: 'tool_call', call: written }])
    const [checked = written] = listToolCalls(parts)
    // The rails for its result must not get a value that was restored.
    this.#toolCall = call.values?.vault.size ? written : checked
    if (checked.function.arguments === written.function.arguments) return this.#message
    return {
      ...this.#message,
      params: { ...params, arguments: JSON.parse(checked.function.arguments) },
    }
  }

  /** The parts of a result that are checked one by one, so that a block takes out only one. */
  #listEntries(result: Json): Json[] {
    const key = LISTS.get(this.#message.method)
    if (key) return toList(result[key]).filter(isRecord)
    const { name: _, version: __, icons: ___, ...about } = result.serverInfo ?? {}
    return [{ instructions: result.instructions }, about].filter(hasText)
  }

  /** Takes what a rail blocks out of `result`, and leaves the rest. */
  async #checkEntries(call: GuardedCall, result: Json, entries: Json[]): Promise<void> {
    const key = LISTS.get(this.#message.method)
    const names = entries.map(({ name }) => name)
    const isDefinition = key === 'tools' || key === 'prompts'
    const blocks = await call.inputEach(
      entries.map((entry) => this.#toPrompt(readEntry(entry, isDefinition))),
    )
    const refused = new Map<string, Refused | null>()
    for (const [at, block] of blocks.entries()) {
      const verdict = block && { rail: block.rail, outcome: block.outcome, refusal: block.refusal }
      refused.set(names[at], verdict ?? refused.get(names[at]) ?? null)
    }
    if (key) result[key] = entries.filter((_, at) => !blocks[at])
    for (const [at, entry] of key ? [] : entries.entries())
      for (const name in entry)
        (name === 'instructions' ? result : result.serverInfo)[name] = blocks[at]
          ? undefined
          : entry[name]
    const { tool_result, input } = this.#side.engine.rails
    if (key === 'tools' && (tool_result.rewrites || input.enforces))
      for (const { outputSchema } of entries) loosen(outputSchema)
    for (const [name, verdict] of key === 'tools' ? refused : []) {
      this.#side.refusedTools.set(name, verdict)
      if (this.#served) this.#shared().set('definition', [name], verdict ?? false)
    }
  }

  #findRefusedTool(): Refused | undefined {
    const { name } = this.#message.params ?? {}
    const { refusedTools } = this.#side
    if (refusedTools.has(name) || !this.#served) return refusedTools.get(name) ?? undefined
    return this.#shared().get<Refused | false>('definition', name) || undefined
  }

  /** A server with no sessions has a new transport for each request. */
  #shared(): Facts {
    return new Facts(this.#side.engine.facts, 'mcp')
  }

  #toPrompt(texts?: MessageTexts): Prompt {
    const prompt = new Prompt()
    // The model has read a conversation that this transport does not see, so nothing counts as the user's own.
    prompt.hasRunTool = true
    prompt.offerTools(() => [...this.#side.tools.values()])
    const asked = this.#toolCall
    if (asked) {
      const [reply, { id, function: called }] = [new MessageTexts('assistant'), asked]
      reply.calls.push(new CallPlace({ ...called }, JSON_ARGUMENTS, id, called.name))
      prompt.add(reply)
    }
    if (texts) prompt.addResult(texts, asked?.id ?? '')
    return prompt
  }

  /** Runs `work` in the request's round trip. If that fails, nothing goes on, and it gives an error response. */
  async #guard(work: (call: GuardedCall) => Promise<Json>): Promise<Json> {
    try {
      const call = await (this.#call ??= this.#open())
      return await call.run(() => work(call))
    } catch (error) {
      const cause = isFault(error)
        ? error.message
        : `railtrace: the rails failed with ${errorType(error)}`
      return toError(this.#message, cause)
    }
  }

  async #open(): Promise<GuardedCall> {
    const { engine, context, onResult, transport, vaults } = this.#side
    const { method, params } = this.#message
    const call = new GuardedCall(engine, 'check', this.#context, {
      context: context && (await context({ method, params, extra: this.#served?.extra })),
      vault: vaults.open(this.#context),
      signal: this.#stop.signal,
      onResult,
    })
    const attributes: Attributes = {
      [ATTR.mcpMethod]: method,
      [ATTR.mcpSession]: transport.sessionId,
    }
    if (method === 'tools/call') attributes[ATTR.toolName] = truncate(String(params?.name))
    call.span.attributes = attributes
    return call
  }

  /** An agent reads a result with `isError`, and goes on. Only a tool's result can say that, and a call that asks for a task gets none. */
  #refuse({ content, rail, reason, failed }: CheckResult): Json {
    const { id, method, params } = this.#message
    const guardrails = { status: 'blocked', rail, reason, ...(failed && { failed }) }
    if (!GIVES_RESULT.test(method) || params?.task)
      return toError(this.#message, content, { guardrails })
    const isTyped = params?._meta?.['io.modelcontextprotocol/protocolVersion']
    const result = {
      content: [{ type: 'text', text: content }],
      isError: true,
      _meta: { guardrails },
    }
    return { jsonrpc: '2.0', id, result: isTyped ? { ...result, resultType: 'complete' } : result }
  }
}

const isTheCall = ({ role }: Field) => role === 'assistant'

export function toError({ id }: Json, message: string, data?: object): Json {
  return { jsonrpc: '2.0', id, error: { code: INTERNAL_ERROR, message, ...(data && { data }) } }
}
