/** The application's side of the demo: the `openai` client, or bare requests where that is not installed. */
import { type Message, toAssistantMessage } from '../../content/messages.js'
import type { Json } from '../../util/json.js'
import { parseEvent, readEvents } from '../../wire/events.js'

export interface Endpoint {
  readonly baseURL: string
  readonly apiKey: string
  readonly model: string
}

const openai = await import('openai').catch(() => undefined)

export const CLIENT_NAME = openai ? 'the openai package' : 'plain fetch (openai is not installed)'

/** Sends one chat request through `send`, and returns its reply. */
export async function ask(
  { model, ...endpoint }: Endpoint,
  send: typeof fetch,
  messages: readonly Message[],
  stream?: true,
): Promise<Message> {
  const body: Json = { model, messages, stream }
  const reply: Json = openai
    ? await new openai.OpenAI({ ...endpoint, fetch: send }).chat.completions.create(body)
    : await post(endpoint, send, body)
  if (!stream) return reply.choices[0].message
  let text = ''
  for await (const chunk of reply) text += chunk?.choices[0]?.delta.content ?? ''
  return toAssistantMessage(text)
}

async function post({ baseURL, apiKey }: Omit<Endpoint, 'model'>, send: typeof fetch, body: Json) {
  const response = await send(`${baseURL.replace(/\/+$/, '')}/chat/completions`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization: `Bearer ${apiKey}` },
    body: JSON.stringify(body),
  })
  if (!response.ok) throw new Error(`the endpoint answered ${response.status}`)
  return body.stream ? readChunks(response.body as ReadableStream) : response.json()
}

async function* readChunks(body: ReadableStream): AsyncGenerator<Json> {
  for await (const events of readEvents(body)) yield* events.map((raw) => parseEvent(raw).data)
}
