/** The one path of a request on the wire: read it, run the input rails, send it, run the output rails, write the reply. */

import type { Context } from '@opentelemetry/api'
import { parseExact, stringifyExact } from '../content/exact-json.js'
import { checksReplies, type Engine } from '../engine/engine.js'
import { type CallOptions, GuardedCall } from '../engine/guarded-call.js'
import { joinText } from '../engine/parts.js'
import type { CheckResult } from '../engine/types.js'
import { isRecord, type Json, parseJson } from '../util/json.js'
import { Fault, uncheckedFeature } from '../verdict/fault.js'
import { EVENT_STREAM, writeEvent } from './events.js'
import { type Exchange, type Guarded, keepTurn } from './exchange.js'
import { GuardedEvents } from './guard-events.js'
import { readFailedGeneration } from './pieces.js'
import { ProviderCall } from './provider-call.js'
import { readPrompt } from './routes.js'
import { toProblem, toRefusal, toVerdict } from './verdict.js'

/**
 * Guards one request, and ends its call unless it returns a stream. It throws if `send` throws, or if the rails cannot
 * read the request.
 */
export async function guardRequest(
  engine: Engine,
  ctx: Context,
  exchange: Exchange,
  options: CallOptions,
): Promise<Guarded> {
  const { route, url, body } = exchange
  const { model, streams } = route.protocol.describe(url, body)
  const operation = route.holds === 'prompt' ? 'check' : streams ? 'stream' : 'generate'
  const call = new GuardedCall(engine, operation, ctx, {
    model: exchange.model?.name ?? model,
    ...options,
  })
  return call.run(async () => {
    if (call.facts.isShared) await fetchRefusedTurn(call, exchange)
    const guarded = await (operation === 'check' ? guardPrompt : guardGeneration)(call, exchange)
    await call.facts.flush()
    return guarded
  })
}

/** A request that continues from a held turn may follow a refusal of another replica's. */
async function fetchRefusedTurn({ facts }: GuardedCall, { route, body }: Exchange): Promise<void> {
  const { previous: ids = [], conversation } = route.protocol.findHistory?.(body) ?? {}
  await facts.load([
    ...ids.flatMap((id) => ['refusal', 'refused turn', 'turn'].map((kind) => [kind, id] as const)),
    ['refused turn', conversation, true],
  ])
  await facts.load(ids.map((id) => ['refused turn', id && facts.get('refusal', id)]))
}

async function guardGeneration(call: GuardedCall, exchange: Exchange): Promise<Guarded> {
  const { route, url, body, passesUnchecked } = exchange
  const unchecked = route.protocol.findUnchecked?.(body)
  if (unchecked && checksReplies(call.engine) && !passesUnchecked) throw uncheckedFeature(unchecked)
  const prompt = readPrompt(route, body, toAround(call, url))
  const sent = await call.ask(prompt, { passesUnchecked }, async () => {
    const provider = new ProviderCall(call, exchange, prompt.messages)
    return { provider, answer: await provider.send(prompt.isChanged) }
  })
  if (!sent) return refuse(call, exchange, await call.end())
  const { provider } = sent
  const again = (fields: object) => provider.send(Boolean(Object.assign(body, fields)))
  const answer =
    (call.changesReply && (await route.protocol.joinAnswers?.(sent.answer, again))) || sent.answer
  if ('text' in answer) return guardReply(call, exchange, provider, answer)
  const stream = call.runStream(new GuardedEvents(call, exchange, provider).guard(answer.events))
  return { call, stream, framing: answer.framing }
}

/** For a request that sends text and gets none back, such as one for embeddings. */
async function guardPrompt(call: GuardedCall, exchange: Exchange): Promise<Guarded> {
  const { route, url, body, passesUnchecked } = exchange
  const prompt = readPrompt(route, body, toAround(call, url))
  await call.input(prompt, { passesUnchecked })
  const result = await call.end()
  if (result.status === 'blocked') return refuse(call, exchange, result)
  const passed = await exchange.pass(prompt.isChanged)
  if (route.nameStored && passed.ok && call.turns)
    call.turns.keep([route.nameStored(parseJson(await passed.clone().text()))])
  return { call, passed, result }
}

async function guardReply(
  call: GuardedCall,
  exchange: Exchange,
  provider: ProviderCall,
  { status, text }: { status: number; text: string },
): Promise<Guarded> {
  const parsed = parseExact(text)
  const reply = isRecord(parsed) ? parsed : undefined
  const isReply = status < 300
  if (!reply && isReply && text.trim() && checksReplies(call.engine) && !exchange.passesUnchecked) {
    const error = new Fault('ModelReplyError', 'railtrace: the reply is not a JSON object')
    provider.fail(error)
    throw error
  }
  provider.hear(reply, status)
  const pieces = [
    ...(reply && isReply ? exchange.route.protocol.readReply(reply) : []),
    ...readFailedGeneration(reply),
  ]
  provider.record(pieces)
  provider.end()

  const { parts, modified, block } = await call.output(pieces)
  if (provider.failure && !block) call.fail(provider.failure)
  const result = await call.end(joinText(parts))
  if (block) return refuse(call, exchange, result, reply)
  if (modified) for (const part of parts) part.source?.(part, true)
  const showsVerdict = reply && isReply && exchange.showsVerdict
  if (showsVerdict) reply.guardrails = toVerdict(result)
  return { call, status, text: modified || showsVerdict ? stringifyExact(reply) : text, result }
}

function toAround({ engine, facts }: GuardedCall, url: URL) {
  return { url, facts, refusal: engine.refusal.blocked }
}

function refuse(call: GuardedCall, exchange: Exchange, result: CheckResult, reply?: Json): Guarded {
  const {
    route: { protocol, holds, refusesWithError },
    url,
    headers,
    body,
    blocksWithError,
  } = exchange
  const own = (status: number, text: string, type = 'application/json') => ({
    call,
    status,
    text,
    result,
    type,
  })
  const problem = toProblem(result, blocksWithError ? 403 : 400)
  if (blocksWithError || refusesWithError || holds === 'prompt')
    return own(problem.status, JSON.stringify(protocol.toError(problem).body))
  const refusal = toRefusal(result, call.facts, headers)
  const { streams, framing } = protocol.describe(url, body)
  if (!streams) {
    const refused = protocol.refuse(refusal, body, reply)
    keepTurn(call, exchange, refused)
    return own(200, stringifyExact(refused))
  }
  const events = protocol.readStream(body, url).refuse(refusal)
  keepTurn(call, exchange, events.at(-1)?.data)
  const text = events.map((event) => writeEvent(event)).join('')
  const reframe = framing?.fromEvents()
  return own(
    200,
    reframe ? reframe(text) + reframe(undefined) : text,
    framing?.type ?? EVENT_STREAM,
  )
}
