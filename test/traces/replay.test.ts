import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { parse } from 'csv-parse/sync'
import { stringify } from 'csv-stringify/sync'
import { expect, test } from 'vitest'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'

const CONFIG = `import { createRails, patternRail } from 'railtrace'
  export default createRails({ input: [patternRail({ name: 'words', patterns: { banned: ['café', /^=|;-\\n@|\\x1b/] }, capture: 'all' })] })`
const [MET, UNMET] = ['{"text":"a café","expect":"block"}', '{"text":"a tea","expect":"block"}']

function replay(content, name = 'cases') {
  const folder = writeFiles({ 'rails.mjs': CONFIG, [name]: content })
  return runNode([CLI, 'replay', '--config', 'rails.mjs', '--from', name], {}, folder)
}

test.each([
  ['an array', `[${MET},\n${UNMET}]`, /line 2 expects block, and got allow/],
  [
    'an indented array',
    JSON.stringify(
      [MET, UNMET].map((line) => JSON.parse(line)),
      null,
      2,
    ),
    /line 6 expects/,
  ],
  ['a comma after a case', `${MET}\n${UNMET},\n`, /line 2 expects/],
  ['a comma in a case', `${MET}\n{"text":"tea","expect":"block",}`, /line 2 is not JSON/],
  ['an open quote', `${MET}\n{"text":"tea,"expect":"block"}\n${MET}`, /line 2\b/],
  ['a cut case', `${MET}\n{"text":"tea"`, /line 2: .* not closed/],
  ['a comment', `${MET}\n# tea`, /line 2: expected a case/],
  ['expected', `${MET}\n{"text":"tea","expected":"block"}`, /line 2: "expected" .* "expect"/],
  ['a label', '{"text":"tea","label":"Blocked"}', /line 1: "label" .* "expect"/],
  ['rails', '{"text":"café","rails":"other","expect":"block"}', /line 1: "rails" .* "rail"/],
  ['no text', `${MET}\n{"prompt":"tea","expect":"block"}`, /line 2: it has no "text"/],
  [
    'an unknown rail',
    '{"text":"café","rail":"wörds","expect":"block"}',
    /line 1 .* no input rail "wörds"/,
  ],
  ['a cut text', '{"text":"café","truncated":true,"expect":"block"}', /line 1 .* missing or cut/],
  ['Windows-1252', Buffer.from(`${UNMET}\n${MET}`, 'latin1'), /line 2 is not UTF-8/],
  ['UTF-16', Buffer.from(`\ufeff${MET}`, 'utf16le'), /is UTF-16, not UTF-8/],
  ['UTF-16 with no mark', Buffer.from(MET, 'utf16le').swap16(), /is UTF-16, not UTF-8/],
  ['a cut archive', gzipSync(`${MET}\n`.repeat(9)).subarray(0, -9), /is cut short/, 'cases.gz'],
  ['nothing', '\n', /nothing to replay/],
  [
    'a bad case among traces',
    '{"resourceSpans":[]}\n{"text":"tea","expect":block}',
    /line 2 is not JSON/,
  ],
  ['CSV', 'text,expect\r\n"a\r\ncafé",block\r\n\r\ntea,block', /line 5 expects/],
  ['CSV with a title', 'My cases\n\ntext;expect\ntea;block', /line 4 expects/],
  ['CSV with expected', 'text;Expected\ntea;block', /line 2: "Expected" .* "expect"/],
  ['CSV with an unnamed column', 'text\ntea,block', /line 2 has a value in a column with no name/],
  ['CSV with an open quote', 'text,expect\n"tea,block', /line 2 is not CSV/],
])('a failing case cannot pass in a file with %s', async (_, content, said, name) => {
  expect(await replay(content, name)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(said),
  })
})

test.each([
  `\ufeff{"Text":"café","EXPECT":" Block ","note":"from a ticket"}\r`,
  '\ufeffsep=;\r\n Text ;Expect;note\r\ncafé;BLOCK\r\n;;\r\n',
  'text\texpect\ncafé, please\tblock',
  'text, expect, rail\ncafé, block, Words ',
])('%j is read', async (content) => {
  expect(await replay(content)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^1 verdicts: 1 the same/),
  })
})

test('the CSV of list has no formula for any separator, and is read back as it was', async () => {
  const blocked = ['=1+1', 'a;-\n@b', 'a\x1b', 'a "café", please']
  const allowed = ["'=1+1", 'a\\u001b', 'a;"=1', 'a\t+1']
  const file = join(writeFiles({}), 'traces.jsonl')
  const source = `${CONFIG.replace('export default', 'const rails =')}
    const { withConversation } = await import('railtrace')
    await withConversation('a;=1+1', () => rails.checkTexts(${JSON.stringify([...blocked, ...allowed])}))`
  await runNode(registered(source), { RAILTRACE_TRACES_FILE: file })
  const { stdout: csv } = await runNode([
    CLI,
    'list',
    '--from',
    file,
    '--csv',
    '--verdict',
    'allow,block',
  ])
  expect(csv).not.toMatch(/[,;\t\n]"*[=+@-]/)

  const rows = parse(csv, { columns: true }).map((row) => ({
    ...row,
    truncated: 'FALSE',
    expect: row.verdict,
  }))
  for (const delimiter of [',', ';']) {
    const saved = stringify(rows, {
      header: true,
      bom: true,
      delimiter,
      record_delimiter: 'windows',
      quoted_match: /\n/,
    })
    expect(await replay(saved)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^8 verdicts: 8 the same/),
    })
  }
})
