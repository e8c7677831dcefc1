import { join } from 'node:path'
import { expect, test } from 'vitest'
import { recipe } from '../support/examples.ts'
import { follow, GUIDES } from '../support/guides.ts'
import { listen, sendJson } from '../support/listen.ts'
import { CLI, runNode, writeFiles } from '../support/process.ts'

const inCheckout = () => ({ cwd: writeFiles({}), railtrace: `node ${CLI}` })

test.each(['README.md', ...GUIDES])('%s works as written', async (page) => {
  const { spans, sent } = await follow(page, inCheckout())
  expect(sent).not.toContain('pat@example.com')
  if (!page.includes('provider-blocks')) return
  expect(spans.filter(({ attributes }) => attributes['rail.stop'])).toMatchObject([
    {
      service: 'shop',
      name: 'guardrails.input moderation',
      attributes: { 'gen_ai.conversation.id': 'chat-42' },
    },
  ])
})

test("the rail for Presidio masks the service's ranges, also after an emoji", async () => {
  const PRESIDIO_URL = await listen((_, body, response) => {
    const start = [...JSON.parse(body).text].indexOf('K')
    sendJson(response, [{ entity_type: 'PERSON', start, end: start + 3, score: 0.85 }])
  })
  const folder = writeFiles({
    'names.mjs': recipe('names.mjs', 'docs/built-in-rails.md'),
    'app.mjs': `import { createRails } from 'railtrace'
      import { names } from './names.mjs'
      console.log((await createRails({ input: [names] }).checkTexts(['👋👋 I am Kim.']))[0].content)`,
  })
  const { stdout } = await runNode([join(folder, 'app.mjs')], { PRESIDIO_URL })
  expect(stdout).toMatch(/^👋👋 I am \[PERSON_\d{6}\]\.\n$/)
})
