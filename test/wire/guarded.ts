import { createRails } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { pii, words } from '../support/fixtures.ts'
import { posting, startRaw } from '../support/wire.ts'

const both = () => [pii(), words()]
export const strict = () => ({
  input: both(),
  output: both(),
  toolCall: both(),
  toolResult: both(),
})

/** A provider on loopback, and a guarded `fetch` to call it with. */
export async function startGuarded(script, options, rails = strict()) {
  const provider = await startRaw(script)
  const results = []
  const fetch = guardFetch(createRails(rails), {
    onResult: (result) => results.push(result),
    ...options,
  })
  const post = (path, body, more) => fetch(provider.url + path, { ...posting(body), ...more })
  return { ...provider, fetch, post, results }
}
