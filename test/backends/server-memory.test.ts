// It needs no backend, but is too slow for `npm test`.
import { expect, test } from 'vitest'
import { saying } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startServe, WORDS_CONFIG } from '../support/serve.ts'

test('with a 256 MB heap, 19 MB of text is answered, and 24 large bodies are answered or refused', {
  timeout: 180_000,
}, async () => {
  const provider = await startProvider()
  const env = {
    OPENAI_BASE_URL: provider.url,
    NODE_OPTIONS: '--max-old-space-size=256',
    OTEL_TRACES_EXPORTER: 'none',
  }
  const server = await startServe(WORDS_CONFIG, env)
  const ask = (megabytes) =>
    server.chat.create(saying(`it’s ${'word '.repeat(megabytes * 200_000)}`)).then(
      () => 200,
      ({ status }) => status,
    )
  expect(await ask(19)).toBe(200)
  expect(new Set(await Promise.all(Array(24).fill(8).map(ask)))).toEqual(new Set([200, 503]))
  expect(await server.stop()).toMatchObject({ code: 0, stderr: '' })
})
