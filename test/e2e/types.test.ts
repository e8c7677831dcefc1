import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ROOT, runNode, writeFiles } from '../support/process.ts'

test("the types fit the openai package's, and refuse a check with no way to its outcome", async () => {
  const folder = writeFiles({
    'app.mts': `import type OpenAI from 'openai'
      import { block, createRails, type StreamingOptions, traceRail } from 'railtrace'
      import type { HandlerOptions } from 'railtrace/server'
      declare const [client, messages]: [OpenAI, OpenAI.ChatCompletionMessageParam[]]
      export type Options = [StreamingOptions, HandlerOptions]
      interface Evidence { score: number }
      const metadata: Evidence = { score: 1 }
      const rails = createRails({ input: [{ name: 'own', check: () => block({ metadata }) }] })
      const result = await rails.generate({ messages })
      messages.push(result.message)
      await client.chat.completions.create({ model: 'm', messages: (await rails.check({ messages })).messages })
      export const rail: string = result.status === 'blocked' ? result.rail : ''
      traceRail({ name: 'a', type: 'input', outcome: (long, text) => block(text.slice(+long)) }, (text: string) => !text)
      traceRail({ name: 'b', type: 'input', onThrow: () => block() }, () => {})
      const typed = createRails<{ tenant: string }>({ input: [{ name: 't', check: ({ context }) => block(context?.tenant) }] })
      // @ts-expect-error
      typed.check({ messages, context: { tenant: 1 } })
      // @ts-expect-error
      traceRail({ name: 'c', type: 'input' }, () => true)`,
  })
  const flags =
    '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2023 --types node'.split(
      ' ',
    )
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc')
  expect(await runNode([tsc, ...flags, join(folder, 'app.mts')])).toMatchObject({
    code: 0,
    stdout: '',
  })
})
