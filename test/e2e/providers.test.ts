import { join } from 'node:path'
import { expect, test } from 'vitest'
import { recipe } from '../support/examples.ts'
import { expectProvidersTraced, PROVIDER_MODULES } from '../support/hosted.ts'
import { REGISTER, registered, runNode, writeFiles } from '../support/process.ts'
import { pairs } from '../support/sdk.ts'
import { mainOf, runMain } from './run-app.ts'

test.each(['mjs', 'cjs'])(
  "in .%s, the providers' clients behave as without railtrace, and their verdicts are spans",
  async (format) => {
    const name = `main.${format}`
    const main = join(
      writeFiles({ [name]: mainOf('providers', format, { modules: PROVIDER_MODULES }) }),
      name,
    )
    await expectProvidersTraced(async (isTraced, env) => {
      const { code, stdout, stderr } = await runNode([...(isTraced ? REGISTER : []), main], env)
      expect(code, stderr).toBe(0)
      return stdout + stderr
    })
  },
)

test.each([
  [{}, [['input moderation allow', 'output moderation allow']]],
  [{ RAILTRACE_DISABLED_LIBRARIES: 'openai' }, []],
])("with %j, the README's lead example gives %j", async (env, expected) => {
  const { receiver, code } = await runMain(registered(recipe('chat.mjs', 'README.md')), env)
  expect([code, pairs(receiver.rails())]).toEqual([0, expected])
})
