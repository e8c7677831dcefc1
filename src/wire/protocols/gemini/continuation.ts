/**
 * A long reply takes several requests, each with the `continuationToken` of the one before. A key or a token can lie
 * across two. So railtrace makes the further requests, as Google's client would have, and checks one reply.
 */
import { parseExact, stringifyExact } from '../../../content/exact-json.js'
import { type Json, toList } from '../../../util/json.js'
import { brokenOff } from '../../../verdict/fault.js'
import { parseEvent, writeEvent } from '../../events.js'
import type { Answer } from '../../protocol.js'

type Again = (fields: object) => Promise<Answer>

export async function joinAnswers(first: Answer, again: Again): Promise<Answer> {
  if ('events' in first) return { ...first, events: joinStreams(first.events, again) }
  let [answer, earlier]: [Answer & { text: string }, Json] = [first, undefined]
  while (answer.status < 300 && (earlier || answer.text.includes('"CONTINUATION"'))) {
    const reply = parseExact(answer.text)
    const candidate = reply?.candidates?.[0]
    if (!candidate) break
    const { finishReason, continuationToken } = candidate
    const goesOn =
      finishReason === 'CONTINUATION' &&
      continuationToken &&
      continuationToken !== earlier?.candidates[0].continuationToken
    if (earlier) {
      const parts = [earlier, reply].flatMap(({ candidates }) =>
        toList(candidates[0].content?.parts),
      )
      candidate.content = { role: 'model', ...candidate.content, parts }
      addUsage(reply, earlier.usageMetadata)
    }
    if (!goesOn) return earlier ? { ...answer, text: stringifyExact(reply) } : answer
    const next = await again({ continuationToken })
    if ('events' in next) throw brokenOff()
    ;[answer, earlier] = [next, reply]
  }
  return answer
}

async function* joinStreams(
  first: AsyncIterable<string[]>,
  again: Again,
): AsyncGenerator<string[]> {
  let events = first
  let [sent, earlierUsage]: [unknown, Json] = [undefined, undefined]
  while (true) {
    let [token, usage, hasEnded]: [unknown, Json, boolean] = [undefined, earlierUsage, false]
    /** Keep the client from resuming by itself. It would skip the text that the rails still hold. */
    function edit(raw: string): string {
      const goesOn = token !== undefined && !hasEnded
      if (sent === undefined && !goesOn && !raw.includes('continuationToken')) return raw
      const event = parseEvent(raw)
      if (!event.data) return goesOn ? '' : raw
      const candidate = event.data.candidates?.[0] ?? {}
      if (candidate.continuationToken !== sent) token = candidate.continuationToken ?? token
      delete candidate.continuationToken
      if (candidate.finishReason === 'CONTINUATION' && token) delete candidate.finishReason
      hasEnded ||= Boolean(candidate.finishReason || event.data.error)
      usage = addUsage(event.data, earlierUsage) ?? usage
      return writeEvent(event, true)
    }
    try {
      for await (const raws of events) yield raws.map(edit).filter(Boolean)
    } catch (error) {
      // A connection that breaks after a checkpoint is resumed too.
      if (!token || hasEnded) throw error
    }
    if (!token || hasEnded) return
    const next = await again({ continuationToken: token })
    if ('text' in next)
      return yield [writeEvent({ data: parseExact(next.text) ?? { error: { code: next.status } } })]
    ;[events, sent, earlierUsage] = [next.events, token, usage]
  }
}

/** Adds the counts of the earlier requests to those of `reply`, and returns the sums. */
function addUsage({ usageMetadata: usage }: Json, earlier: Json): Json {
  for (const key in usage ? earlier : {})
    if (typeof earlier[key] === 'number') usage[key] = (usage[key] ?? 0) + earlier[key]
  return usage
}
