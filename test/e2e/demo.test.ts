import { expect, test } from 'vitest'
import { ADDRESS } from '../support/fixtures.ts'
import { CLI, runNode } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { startReceiver } from '../support/receiver.ts'

test('the demo shows each kind of verdict, and says that its model is a script', async () => {
  const { code, stdout, stderr } = await runNode([CLI, 'demo'])
  expect(code).toBe(0)
  expect(stdout).toMatch(/a script, not a language model/)
  expect(stdout).toMatch(/client is the openai package/)
  expect(stdout).toMatch(
    /sent +Send the receipt to \[EMAIL_\d{6}\]\n +reply .* to pat@example\.com/,
  )
  expect(stdout).toMatch(/reply +Write to \[EMAIL\] for a label/)
  for (const row of [
    /→ input +legal +block \(monitor\)/,
    /→ input +pii +transform/,
    /→ input +injection +BLOCK/,
    /← output +secrets +BLOCK/,
    /← tool_call +tools +ask .* "url" came from read_page, not from the user \(call call_1\)\n.*\n +approval +post +denied/,
    /json-payload +ERROR/,
    /← output +secrets ×2 +allow/,
  ]) {
    expect(stderr).toMatch(row)
  }
  expect(stderr).toMatch(
    /conversation demo-two-checks\n {2}passed.*\n( +→ input.*\n)+( +← output.*\n)+/,
  )
})

test("the user's own text goes to their endpoint masked, and into no exported byte", async () => {
  const [receiver, provider] = [await startReceiver(), await startProvider()]
  const { stdout } = await runNode(
    [CLI, 'demo', `mail ${ADDRESS}`, '--base-url', provider.url, '--model', 'm1'],
    receiver.env,
  )
  expect(stdout).toContain('reply  Hello.')
  expect(provider.requests[0].body).toEqual({
    model: 'm1',
    messages: [{ role: 'user', content: 'mail [EMAIL]' }],
  })
  expect(receiver.spans[0].service).toBe('railtrace-demo')
  expect(receiver.bytes()).not.toContain(ADDRESS)
})

test.each([
  [['--version'], 0, /^\d+\.\d+\.\d+\n$/],
  [['demo', '--help'], 0, /^Usage/],
  [['nope'], 1, /^railtrace: unknown command "nope".*\n$/],
  [['demo', '--model', 'm'], 1, /^railtrace: --base-url and --model go together\n$/],
  [['demo', '--nope'], 1, /^railtrace: Unknown option '--nope'.*\n$/],
])('railtrace %j exits with %i', async (args, expected, printed) => {
  const { code, stdout, stderr } = await runNode([CLI, ...args])
  expect([code, stdout + stderr]).toEqual([expected, expect.stringMatching(printed)])
})
