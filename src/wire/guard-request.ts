/** The one path of a request on the wire: read it, run the input rails, send it, run the output rails, write the reply. */

import type { Message } from '../content/messages.js'
import { type MapText, mapProse } from '../content/prose.js'
import {
  type CheckedInput,
  checksReplies,
  type GuardedCall,
  joinText,
} from '../engine/guarded-call.js'
import type { CheckResult } from '../engine/types.js'
import { ModelCall } from '../telemetry/model-call.js'
import { isRecord, type Json } from '../util/json.js'
import { Fault } from '../verdict/fault.js'
import { EVENT_STREAM, writeEvent } from './events.js'
import { parseExact, stringifyExact } from './exact-json.js'
import type { Exchange, Guarded } from './exchange.js'
import { guardEvents } from './guard-events.js'
import { readFailedGeneration } from './pieces.js'
import type { Prompt } from './protocol.js'
import { ProviderCall } from './provider-call.js'
import { readPrompt } from './read-prompt.js'
import { toProblem, toRefusal, toVerdict } from './verdict.js'

/** Ends `call`, unless it returns a stream. It throws what `send` throws, and for what rails cannot read. */
export async function guardRequest(call: GuardedCall, exchange: Exchange): Promise<Guarded> {
  // An observer round this call, such as a patched client, would take a refusal for the provider's.
  ModelCall.takeOver(call.caller.parent)
  try {
    const prompt = readPrompt(call.engine, exchange)
    const sent = await call.ask(prompt.messages, prompt, async (checked) => {
      const provider = new ProviderCall(call, exchange, checked.messages)
      return { provider, answer: await provider.send(writeRequest(exchange, prompt, checked)) }
    })
    if (!sent) return refuse(exchange, await call.end())
    const { provider, answer } = sent
    if ('text' in answer) return await guardReply(call, exchange, provider, answer)
    const stream = call.runStream(guardEvents(call, exchange, provider, answer.events))
    return { status: answer.status, stream }
  } catch (error) {
    call.fail(error)
    throw error
  }
}

/** For a request that sends text and gets none back, such as one for embeddings. Gives the body to send, unless it is blocked. */
export function guardPrompt(
  call: GuardedCall,
  exchange: Pick<Exchange, 'protocol' | 'body' | 'passesUnchecked'>,
) {
  return call.run(async () => {
    const prompt = readPrompt(call.engine, exchange)
    const checked = await call.input(prompt.messages, { texts: prompt.texts })
    return { result: await call.end(), body: writeRequest(exchange, prompt, checked) }
  })
}

function writeRequest(
  { body }: Pick<Exchange, 'body'>,
  prompt: Prompt,
  checked: CheckedInput,
): Json {
  const isSame = !checked.modified && checked.messages.length === prompt.messages.length
  if (isSame && !prompt.needsWriting) return body
  const messages: (Message | undefined)[] = prompt.messages.map(() => undefined)
  for (const [at, position] of checked.positions.entries())
    messages[position] = checked.messages[at]
  const written = prompt.write(messages, checked.texts)
  if (checked.vault) hideInParsed(written, checked.vault.hiding())
  return written
}

/** A client's helpers add a parsed copy to a reply, and send it back with the restored values in it. */
function hideInParsed(value: Json, hide: MapText): void {
  if (typeof value !== 'object' || value === null) return
  for (const key of Object.keys(value)) {
    if (/^(?:parsed(?:_\w+)?|function_call)$/.test(key)) value[key] = mapProse(value[key], hide)
    else hideInParsed(value[key], hide)
  }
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
    ...(reply && isReply ? exchange.protocol.readReply(reply) : []),
    ...readFailedGeneration(reply),
  ]
  provider.keep(pieces)
  provider.end()

  const { parts, modified, block } = await call.output(pieces)
  if (provider.failure && !block) call.fail(provider.failure)
  const result = await call.end(joinText(parts))
  if (block) return refuse(exchange, result, reply)
  if (modified) for (const part of parts) part.source?.(part, true)
  const showsVerdict = reply && isReply && exchange.showsVerdict
  if (showsVerdict) reply.guardrails = toVerdict(result)
  return { status, text: modified || showsVerdict ? stringifyExact(reply) : text, result }
}

function refuse(
  { protocol, body, blocksWithError }: Exchange,
  result: CheckResult,
  reply?: Json,
): Guarded {
  const own = (status: number, text: string, type = 'application/json') => ({
    status,
    text,
    result,
    type,
  })
  if (blocksWithError) return own(403, JSON.stringify(protocol.toError(toProblem(result)).body))
  if (!body.stream) return own(200, stringifyExact(protocol.refuse(toRefusal(result), body, reply)))
  const events = protocol.readStream(body).refuse(toRefusal(result))
  return own(200, events.map((event) => writeEvent(event)).join(''), EVENT_STREAM)
}
