// What the server is compared with: no rails, no validation and no telemetry.
import { Readable } from 'node:stream'
import { serve } from '@hono/node-server'
import { Hono } from 'hono'

const url = `${process.env.OPENAI_BASE_URL}/chat/completions`
// Loading undici would replace the dispatcher of `fetch` too.
const { request } = process.argv[2] === 'undici' ? await import('undici') : {}

const app = new Hono().post('/v1/chat/completions', async (c) => {
  const body = await c.req.json()
  const init = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  }
  const reply = await (request ?? fetch)(url, init)
  if (!body.stream) return c.json(await (request ? reply.body : reply).json())
  return c.body(request ? Readable.toWeb(reply.body) : reply.body, 200, {
    'content-type': 'text/event-stream',
  })
})

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 })
