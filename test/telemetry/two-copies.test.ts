import * as openai from 'openai'
import { expect, test, vi } from 'vitest'
import { user } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { openaiOn } from '../wire/clients.ts'
import { inAnyProtocol } from '../wire/replies.ts'

test('a client that one copy of railtrace observes can be guarded by another', async () => {
  const sdk = startSdk({ libraries: { openai } })
  vi.resetModules()
  const { allow, createRails } = await import('railtrace')
  const { guardFetch } = await import('railtrace/fetch')
  const rails = createRails({ input: [{ name: 'any', check: () => allow() }] })
  const provider = await startProvider(inAnyProtocol(() => ({ text: 'Hello.' })))

  const reply = await openaiOn({
    url: provider.url,
    fetch: guardFetch(rails),
  }).chat.completions.create({ model: 'fake', messages: [user('Hi.')] }, { maxRetries: 0 })

  expect(reply.choices[0].message.content).toBe('Hello.')
  expect(sdk.spans.map(({ name }) => name)).toEqual([
    'guardrails.input any',
    'chat fake',
    'guardrails.request',
  ])
})
