import OpenAI from 'openai'
import { openaiModel } from 'railtrace/openai'
import { listen, sendJson } from './listen.ts'
import { asRead } from './tokens.ts'
import { toSse } from './wire.ts'

export const USAGE = { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 }

/**
 * The one fake: a model behind OpenAI's protocol, on loopback. `script(body, path)` gives a string, or
 * `{ content | chunks, toolCalls, extra, status, hang, cut }`, or the raw `{ body, events, status,
 * ending }`, whose stream may be left `open` or be `reset`. In a text or a call, `[EMAIL_1]` stands for the first token that it read.
 */
export async function startProvider(script = () => 'Hello.') {
  const requests = []
  let count = 0
  const origin = await listen(async (request, raw, response) => {
    const body = JSON.parse(raw)
    const seen = { body, headers: request.headers, cancelled: false }
    requests.push(seen)
    response.on('close', () => {
      seen.cancelled = !response.writableEnded
    })
    if (request.url.endsWith('/moderations')) return moderate(response, body)
    const scripted = await script(body, request.url)
    if (scripted.body || scripted.events)
      return answerRaw(response, scripted, body.stream || /alt=sse/.test(request.url))
    const reply = {
      id: `reply-${++count}`,
      ...(typeof scripted === 'string' ? { content: scripted } : scripted),
    }
    for (const key of ['content', 'toolCalls']) reply[key] &&= asRead(body, reply[key])
    reply.chunks ??= reply.content?.match(/.{1,4}/gsu) ?? []
    reply.content ??= reply.chunks.join('') || null
    reply.finish = reply.toolCalls ? 'tool_calls' : 'stop'
    if (reply.status)
      sendJson(response, { error: { message: reply.content } }, reply.status, reply.headers)
    else if (request.url.endsWith('/responses')) answerResponses(response, reply, body)
    else if (body.stream) streamChat(response, reply, body)
    else if (!reply.hang) answerChat(response, reply)
  })
  const url = `${origin}/v1`
  const model = openaiModel(new OpenAI({ baseURL: url, apiKey: 'none', maxRetries: 0 }), {
    model: 'fake',
  })
  return { origin, url, requests, model }
}

function answerRaw(response, { body, events, status, headers, ending = 'end' }, stream) {
  if (!stream || !events) return sendJson(response, body, status, headers)
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  if (ending === 'end') response.end(toSse(events))
  else
    response.write(
      toSse(events),
      () => ending === 'reset' && setTimeout(() => response.destroy(), 30),
    )
}

/** A chat completion that says `message`, whole, and as a stream of these deltas. */
export function rawReply(message, deltas, { finish_reason = 'stop', ...choice } = {}, top = {}) {
  const head = { id: 'reply', created: 1, model: 'fake' }
  const chunk = (fields) => ({
    ...head,
    object: 'chat.completion.chunk',
    choices: [{ index: 0, delta: {}, finish_reason: null, ...fields }],
  })
  return {
    body: {
      ...head,
      object: 'chat.completion',
      ...top,
      choices: [{ index: 0, message: { role: 'assistant', ...message }, finish_reason, ...choice }],
    },
    events: [
      { ...chunk({ delta: { role: 'assistant' } }), ...top },
      ...(deltas ?? [message]).map((delta) => chunk({ delta })),
      chunk({ finish_reason, ...choice }),
    ],
  }
}

/** Flags any text that holds a key or a threat. */
function moderate(response, { input }) {
  const flagged = /sk-|hurt/.test(input)
  const categories = { hate: false, illicit: flagged }
  sendJson(response, {
    results: [{ flagged, categories, category_scores: { hate: 0.1, illicit: 0.9 } }],
  })
}

function answerChat(response, { id, content, toolCalls, extra, finish }) {
  const message = { role: 'assistant', content, tool_calls: toolCalls, ...extra }
  const choices = [{ index: 0, message, finish_reason: finish }]
  sendJson(response, {
    id,
    object: 'chat.completion',
    created: 1,
    model: 'fake',
    choices,
    usage: USAGE,
  })
}

function streamChat(response, { id, chunks, toolCalls = [], extra, finish, hang, cut }, body) {
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  const send = (rest) =>
    response.write(
      `data: ${JSON.stringify({ id, object: 'chat.completion.chunk', created: 1, model: 'fake', ...rest })}\n\n`,
    )
  const delta = (delta, finish_reason = null) =>
    send({ choices: [{ index: 0, delta, finish_reason }] })
  delta({ role: 'assistant', content: '', ...extra })
  for (const content of chunks) delta({ content })
  toolCalls.forEach(({ id, function: { name, arguments: json } }, index) => {
    const third = Math.ceil(json.length / 3)
    delta({
      tool_calls: [
        { index, id, type: 'function', function: { name, arguments: json.slice(0, third) } },
      ],
    })
    delta({ tool_calls: [{ index, function: { arguments: json.slice(third, 2 * third) } }] })
    delta({ tool_calls: [{ index, function: { arguments: json.slice(2 * third) } }] })
  })
  if (hang) return
  if (cut) return response.end()
  delta({}, finish)
  if (body.stream_options?.include_usage) send({ choices: [], usage: USAGE })
  response.end('data: [DONE]\n\n')
}

function answerResponses(response, { id, content: text, chunks }, { stream }) {
  const content = [{ type: 'output_text', text, annotations: [] }]
  const whole = {
    id,
    object: 'response',
    created_at: 1,
    model: 'fake',
    status: 'completed',
    output: [{ id: `msg-${id}`, type: 'message', status: 'completed', role: 'assistant', content }],
  }
  if (!stream) return sendJson(response, whole)
  const events = [
    ...chunks.map((delta) => ({ type: 'response.output_text.delta', delta })),
    { type: 'response.completed', response: whole },
  ]
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  response.end(
    events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''),
  )
}
