/** The one path of a request on the wire: read it, run the input rails, send it, run the output rails, write the reply. */
import { parseExact, stringifyExact } from '../content/exact-json.js'
import { checksReplies } from '../engine/engine.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { joinText } from '../engine/parts.js'
import type { CheckResult } from '../engine/types.js'
import { isRecord, type Json } from '../util/json.js'
import { Fault, uncheckedFeature } from '../verdict/fault.js'
import { EVENT_STREAM, writeEvent } from './events.js'
import type { Exchange, Guarded } from './exchange.js'
import { guardEvents } from './guard-events.js'
import { readFailedGeneration } from './pieces.js'
import { ProviderCall } from './provider-call.js'
import { readPrompt } from './routes.js'
import { toProblem, toRefusal, toVerdict } from './verdict.js'

/** Ends `call`, unless it returns a stream. It throws what `send` throws, and for what rails cannot read. */
export async function guardRequest(call: GuardedCall, exchange: Exchange): Promise<Guarded> {
  const { route, url, body, passesUnchecked } = exchange
  try {
    const unchecked = route.protocol.findUnchecked?.(body, url)
    if (unchecked && checksReplies(call.engine) && !passesUnchecked)
      throw uncheckedFeature(unchecked)
    const prompt = readPrompt(route, body, toAround(call, url))
    const sent = await call.ask(prompt, { passesUnchecked }, async () => {
      const provider = new ProviderCall(call, exchange, prompt.messages)
      return { provider, answer: await provider.send(prompt.isChanged) }
    })
    if (!sent) return refuse(call, exchange, await call.end())
    const { provider, answer } = sent
    if ('text' in answer) return await guardReply(call, exchange, provider, answer)
    const stream = call.runStream(guardEvents(call, exchange, provider, answer.events))
    return { status: answer.status, stream }
  } catch (error) {
    call.fail(error)
    throw error
  }
}

/** For a request that sends text and gets none back, such as one for embeddings. */
export function guardPrompt(
  call: GuardedCall,
  {
    route,
    url,
    body,
    passesUnchecked,
  }: Pick<Exchange, 'route' | 'url' | 'body' | 'passesUnchecked'>,
) {
  return call.run(async () => {
    const prompt = readPrompt(route, body, toAround(call, url))
    await call.input(prompt, { passesUnchecked })
    return { result: await call.end(), isChanged: prompt.isChanged }
  })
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
  provider.keep(pieces)
  provider.end()

  const { parts, modified, block } = await call.output(pieces)
  if (provider.failure && !block) call.fail(provider.failure)
  const result = await call.end(joinText(parts))
  if (block) return refuse(call, exchange, result, reply)
  if (modified) for (const part of parts) part.source?.(part, true)
  const showsVerdict = reply && isReply && exchange.showsVerdict
  if (showsVerdict) reply.guardrails = toVerdict(result)
  return { status, text: modified || showsVerdict ? stringifyExact(reply) : text, result }
}

function toAround({ engine, held }: GuardedCall, url: URL) {
  return { url, held, refusal: engine.refusal.blocked }
}

function refuse(
  call: GuardedCall,
  { route: { protocol, refusesWithError }, url, headers, body, streams, blocksWithError }: Exchange,
  result: CheckResult,
  reply?: Json,
): Guarded {
  const own = (status: number, text: string, type = 'application/json') => ({
    status,
    text,
    result,
    type,
  })
  const problem = toProblem(result, blocksWithError ? 403 : 400)
  if (blocksWithError || refusesWithError)
    return own(problem.status, JSON.stringify(protocol.toError(problem).body))
  const refusal = toRefusal(result, call.held, headers)
  const keep = (data: Json) => call.restorer?.keep(protocol.listHeld?.(data, body) ?? [])
  if (!streams) {
    const refused = protocol.refuse(refusal, body, reply)
    keep(refused)
    return own(200, stringifyExact(refused))
  }
  const events = protocol.readStream(body, url).refuse(refusal)
  keep(events.at(-1)?.data ?? {})
  return own(200, events.map((event) => writeEvent(event)).join(''), EVENT_STREAM)
}
