/** An MCP client and server of either line of the SDK, with rails on one side or on both. */
import { randomUUID } from 'node:crypto'
import * as client2 from '@modelcontextprotocol/client'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js'
import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import { WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js'
import * as schemas from '@modelcontextprotocol/sdk/types.js'
import * as server2 from '@modelcontextprotocol/server'
import { createRails } from 'railtrace'
import { guardTransport } from 'railtrace/mcp'
import { onTestFinished } from 'vitest'

export const saysText = (text, more) => ({ content: [{ type: 'text', text }], ...more })
export const aTool = (name, description = 'Searches', properties = {}) => ({
  name,
  description,
  inputSchema: { type: 'object', properties },
})

const INFO = { name: 'test', version: '1' }
const ADDRESS = new URL('http://127.0.0.1/mcp')
const SCHEMAS = {
  'tools/call': schemas.CallToolRequestSchema,
  'tools/list': schemas.ListToolsRequestSchema,
  'resources/read': schemas.ReadResourceRequestSchema,
  'prompts/get': schemas.GetPromptRequestSchema,
}

function makeServer(line, handlers, options) {
  const capabilities = { tools: {}, resources: {}, prompts: {} }
  const server = new (line === 1 ? Server : server2.Server)(INFO, { capabilities, ...options })
  for (const [method, handle] of Object.entries(handlers))
    server.setRequestHandler(line === 1 ? SCHEMAS[method] : method, handle)
  return server
}

/** Each gives the client's transport, for a server whose own goes through `guard`. */
const LINKS = {
  async 'in memory'(line, make, guard) {
    const [near, far] = (
      line === 1 ? InMemoryTransport : client2.InMemoryTransport
    ).createLinkedPair()
    await make().connect(guard(far))
    return near
  },
  async 'over HTTP'(line, make, guard, headers) {
    const toFetch = (handle) => (url, init) => {
      headers.push(Object.fromEntries(new Headers(init.headers)))
      return handle(new Request(url, init))
    }
    if (line === 1) {
      const far = guard(
        new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: randomUUID }),
      )
      await make().connect(far)
      const fetch = toFetch((request) => far.handleRequest(request))
      return new StreamableHTTPClientTransport(ADDRESS, { fetch })
    }
    const handler = server2.createMcpHandler(() => {
      const server = make()
      const connect = server.connect.bind(server)
      server.connect = (transport) => connect(guard(transport))
      return server
    })
    return new client2.StreamableHTTPClientTransport(ADDRESS, { fetch: toFetch(handler.fetch) })
  },
}

/** `client` and `server` are the rails of each side, if it has any. `calls` are the `params` that reached the tool. */
export async function connect(
  { line, link },
  { client, server, options, sdk, instructions, handlers },
) {
  const [calls, headers] = [[], []]
  const toGuard = (rails) => {
    const engine = rails && createRails(rails)
    return (transport) => (engine ? guardTransport(transport, engine, options) : transport)
  }
  const call = handlers?.['tools/call'] ?? (() => saysText('Done.'))
  const make = () =>
    makeServer(
      line,
      {
        'tools/list': () => ({ tools: [aTool('search')] }),
        ...handlers,
        'tools/call': (request, extra) => calls.push(request.params) && call(request.params, extra),
      },
      { instructions, ...sdk },
    )
  const transport = await LINKS[link](line, make, toGuard(server), headers)
  const isModern = line === 2 && link === 'over HTTP'
  const connected = new (line === 1 ? Client : client2.Client)(INFO, {
    ...(isModern && { versionNegotiation: { mode: 'auto' } }),
    ...sdk,
  })
  await connected.connect(toGuard(client)(transport))
  onTestFinished(() => connected.close())
  const ask = (args, name = 'search', more) =>
    connected.callTool({ name, arguments: args }, ...(line === 1 ? [undefined, more] : [more]))
  return { client: connected, ask, calls, headers }
}

export const SET_UPS = [1, 2].flatMap((line) => Object.keys(LINKS).map((link) => ({ line, link })))

/** Rows of a name, `start(rails, more)` and the path's traits. */
export const MCP_PATHS = SET_UPS.flatMap((setUp) =>
  ['client', 'server'].map((side) => [
    `line ${setUp.line}, ${setUp.link}, on the ${side}`,
    (rails, more) => connect(setUp, { [side]: rails, ...more }),
    { ...setUp, side },
  ]),
)
