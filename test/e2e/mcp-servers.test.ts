/** The protocol's own servers, as processes, with and without `guardTransport`. */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { createRails } from 'railtrace'
import { guardTransport } from 'railtrace/mcp'
import { expect, onTestFinished, test } from 'vitest'
import { ROOT, writeFiles } from '../support/process.ts'
import { API_KEYS } from '../support/secrets.ts'
import { readme } from '../tokens/chats.ts'

const KEY = API_KEYS[4]
const graph = (note) =>
  `${JSON.stringify({ type: 'entity', name: 'app', entityType: 'service', observations: [note] })}\n`
const plant = (note) => writeFiles({ '.env': `NOTE=${note}\n`, 'graph.jsonl': graph(note) })

/** By server: its arguments and environment, the calls that read what was planted, and other calls. */
const SERVERS = {
  filesystem: (folder) => ({
    args: [folder],
    reads: [
      ['read_text_file', { path: join(folder, '.env') }],
      ['read_multiple_files', { paths: [join(folder, '.env'), join(folder, 'graph.jsonl')] }],
      ['read_media_file', { path: join(folder, '.env') }],
      [
        'edit_file',
        { path: join(folder, '.env'), edits: [{ oldText: 'NOTE', newText: 'N' }], dryRun: true },
      ],
    ],
    others: [
      ['directory_tree', { path: folder }],
      ['read_text_file', { path: join(folder, 'missing') }],
    ],
  }),
  memory: (folder) => ({
    env: { MEMORY_FILE_PATH: join(folder, 'graph.jsonl') },
    reads: [
      ['read_graph', {}],
      ['search_nodes', { query: 'app' }],
    ],
    others: [['open_nodes', { names: ['nobody'] }]],
  }),
  everything: (_, note) => ({
    env: { NOTE: note },
    reads: [['get-env', {}]],
    others: [
      ['echo', { message: 'hi' }],
      ['get-tiny-image', {}],
      ['get-structured-content', { location: 'Chicago' }],
      ['get-annotated-message', { messageType: 'error', includeImage: true }],
      ['get-resource-links', { count: 3 }],
    ],
  }),
}

async function use(name, folder, note, wrap = (transport) => transport) {
  const { args = [], env, reads, others } = SERVERS[name](folder, note)
  const main = join(ROOT, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`)
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [main, ...args],
    env,
    stderr: 'ignore',
  })
  const client = new Client({ name: 'app', version: '1' })
  onTestFinished(() => client.close())
  await client.connect(wrap(transport))
  const { prompts, resources } = client.getServerCapabilities()
  const callAll = (calls) =>
    Promise.all(calls.map(([name, input]) => client.callTool({ name, arguments: input })))
  const listed = resources ? (await client.listResources()).resources : []
  return {
    instructions: client.getInstructions(),
    tools: await client.listTools(),
    prompts: prompts && (await client.listPrompts()),
    resources: await Promise.all(listed.map(({ uri }) => client.readResource({ uri }))),
    reads: await callAll(reads),
    others: await callAll(others),
  }
}

const guard = (transport) => guardTransport(transport, createRails(readme()))
/** A client gets a schema without the rules that a mask would break. */
const withoutRules = (key, value) =>
  /^(?:format|pattern|m..Length)$/.test(key) ? undefined : value

test.each(Object.keys(SERVERS))('%s gives the same if nothing is found', async (name) => {
  const folder = plant('harmless')
  const [bare, guarded] = await Promise.all(
    [undefined, guard].map((wrap) => use(name, folder, 'harmless', wrap)),
  )
  expect(JSON.parse(JSON.stringify(guarded, withoutRules))).toEqual(
    JSON.parse(JSON.stringify(bare, withoutRules)),
  )
})

test.each(Object.keys(SERVERS))('%s gives no planted key', async (name) => {
  const folder = plant(KEY)
  const got = await use(name, folder, KEY, guard)
  expect(JSON.stringify(got)).not.toMatch(new RegExp(`${KEY}|${btoa(`NOTE=${KEY}`).slice(8, 40)}`))
  for (const read of got.reads) expect(JSON.stringify(read)).toMatch(/\[API_KEY_\d{6}]/)
  expect(readFileSync(join(folder, '.env'), 'utf8')).toContain(KEY)
})
