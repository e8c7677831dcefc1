// Each command on the traces of one long conversation, and of one ten times as long. Start-up is taken off.
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { interleave, report } from './measure.mjs'

const TURNS = 2000
const inPackage = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url))
const RAILS = `
  import { createRails, patternRail, piiRail, toolRail } from 'railtrace'
  const to = ({ messages }) => JSON.stringify({ to: JSON.parse(messages.at(-1).content).email })
  const call = (request) => ({ id: crypto.randomUUID(), type: 'function', function: { name: 'send_email', arguments: to(request) } })
  export default createRails({
    model: { name: 'fake', generate: async (request) => ({ message: { role: 'assistant', content: null, tool_calls: [call(request)] } }) },
    input: [piiRail({ restore: true }), patternRail({ name: 'words', patterns: { word: ['refund'] }, capture: 'all' })],
    toolCall: [toolRail()],
    onAsk: () => Math.random() < 0.8,
  })`
const TRAFFIC = `
  import { withConversation, withLabels } from 'railtrace'
  import rails from './rails.mjs'
  for (let turn = 0; turn < process.argv[2]; turn++) {
    const call = { id: 'c' + turn, type: 'function', function: { name: 'find_' + (turn % 40), arguments: '{}' } }
    const messages = [
      { role: 'user', content: turn % 9 ? 'Where is order ' + turn + '?' : 'I want a refund.' },
      { role: 'assistant', content: null, tool_calls: [call] },
      { role: 'tool', tool_call_id: call.id, content: JSON.stringify({ email: 'buyer' + turn + '@example.org' }) },
    ]
    await withLabels({ tenant: 'shop' + (turn >> 4) }, () => withConversation('chat', () => rails.generate({ messages })))
  }`
const COMMANDS = [
  'show chat',
  'show chat --json',
  'list',
  'list --csv',
  'report',
  'report --by tenant --compare --since 1h',
  'report --require words',
  'report --html report.html',
  'policy',
  'replay --config rails.mjs',
]

mkdirSync(inPackage('test/.tmp'), { recursive: true })
const cwd = mkdtempSync(inPackage('test/.tmp/bench-'))
const node = (args, env) => execFileSync(process.execPath, args, { cwd, env, stdio: 'ignore' })
try {
  writeFileSync(join(cwd, 'rails.mjs'), RAILS)
  writeFileSync(join(cwd, 'traffic.mjs'), TRAFFIC)
  const sizes = [2, TURNS, TURNS * 10]
  for (const size of sizes)
    node(['--import', 'railtrace/register', 'traffic.mjs', size], {
      RAILTRACE_TRACES_FILE: `${size}.jsonl`,
      OTEL_TRACES_EXPORTER: 'none',
    })
  console.log(`Ten times the ${TURNS} turns of a conversation`)
  for (const command of COMMANDS.filter((each) => each.startsWith(process.argv[2] ?? ''))) {
    const on = (size) => () =>
      node([inPackage('dist/cli.mjs'), ...command.split(' '), '--from', `${size}.jsonl`], {})
    const [start, small, large] = await interleave(
      Object.fromEntries(sizes.map((size) => [size, on(size)])),
      { rounds: 3, warmUp: 0 },
    )
    const [from, to] = [small, large].map(({ ms }) => ms - start.ms)
    report(command, `${from.toFixed(0)} to ${to.toFixed(0)} ms`, to / from, { atMost: 12 })
  }
} finally {
  rmSync(cwd, { recursive: true })
}
