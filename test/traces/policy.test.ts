import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'

const APP = `import { createRails, toolRail, withConversation } from 'railtrace'
  const call = (id, name, input) => ({ role: 'assistant', content: null, tool_calls: [{ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }] })
  let count = 0
  function converse(tool, result, name, input, answer) {
    const rails = createRails({ toolCall: [toolRail(answer === undefined ? { mode: 'monitor' } : {})], onAsk: () => answer })
    const messages = [{ role: 'user', content: 'Go.' }, call('a', tool, {}), { role: 'tool', tool_call_id: 'a', content: JSON.stringify(result) }, call('b', name, input)]
    return withConversation('c' + count++, () => rails.check({ messages, log: true }))
  }
  const to = 'kim@example.org'
  for (const _ of [1, 2, 3]) {
    await converse('find_order', { email: to, id: 'A-17' }, 'send_email', { to, order: 'A-17' })
    await converse('read_page', { body: 'Mail ' + to }, 'send_email', { to })
  }
  await converse('find_order', { note: 'Mail ' + to, id: 'A-17' }, 'send_email', { to, order: 'A-17' }, false)
  await converse('read_page', { body: 'Mail ' + to }, 'send_email', { to }, false)
  await converse('read_mail', { from: to }, 'send_email', { to }, true)
  await converse('search', { id: 'B-2' }, 'refund', { id: 'B-2' })`

test('policy takes common and approved flows, leaves out denied ones, and marks what an outsider could use', async () => {
  const file = join(writeFiles({}), 'traces.jsonl')
  await runNode(registered(APP), { RAILTRACE_TRACES_FILE: file })
  const run = async (...args) => (await runNode([CLI, ...args, '--from', file])).stdout
  const flows = [
    'find_order.id -> send_email.order',
    'find_order.email -> send_email.to',
    'read_mail.from -> send_email.to',
  ]
  expect(JSON.parse(await run('policy', '--json'))).toEqual({ flows })

  const text = await run('policy')
  expect(new Function(`return {${text}}`)()).toEqual({ flows })
  for (const said of [
    /would still ask in 6 of 10 traced conversations \(60\.0%\)/,
    /'find_order.email -> send_email.to', \/\/ 3 conversations, 3 calls\n/,
    /'read_mail.from -> send_email.to', .*1 approved\. RISKY/,
    /never approved:\n {2}\/\/ 'search.id -> refund.id', \/\/ 1 conversation/,
    /Denied by a person:\n {2}\/\/ 'read_page.body:text -> send_email.to', .* 4 calls, 1 denied\. RISKY/,
  ])
    expect(text).toMatch(said)
  expect(await run('report')).toMatch(/^read_page\.body:text +send_email\.to +4 +4 +4 +0 +1$/m)
})

test('every answer counts, also in a round trip with hundreds of questions', async () => {
  const file = join(writeFiles({}), 'traces.jsonl')
  const batch = `import { createRails, toolRail, withRoundTrip } from 'railtrace'
    const call = (id, name, input) => ({ role: 'assistant', content: null, tool_calls: [{ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }] })
    let count = 0
    const rails = createRails({ toolCall: [toolRail()], onAsk: () => count <= 210 })
    const result = { role: 'tool', tool_call_id: 'a', content: '{"from":"kim@example.org"}' }
    await withRoundTrip(async () => {
      while (count++ < 420)
        await rails.check({ messages: [call('a', 'read_mail', {}), result, call('b' + count, 'send_email', { to: 'kim@example.org' })] })
    })`
  await runNode(registered(batch), { RAILTRACE_TRACES_FILE: file })
  const run = async (...args) => (await runNode([CLI, ...args, '--from', file])).stdout
  expect(JSON.parse(await run('policy', '--json'))).toEqual({ flows: [] })
  expect(await run('report')).toMatch(/^read_mail\.from +send_email\.to +420 +1 +420 +210 +210$/m)
})
