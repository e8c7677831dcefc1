import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ADDRESS, REFUSAL } from '../support/fixtures.ts'
import { CLI, REGISTER, runNode, writeFiles } from '../support/process.ts'

const RAILS = `
  import { createRails, patternRail, piiRail } from 'railtrace'
  import { guardTransport } from 'railtrace/mcp'
  const guard = (transport, rails) => guardTransport(transport, createRails(rails), { trusted: true })`

const LINES = {
  1: {
    client: `import { Client } from '@modelcontextprotocol/sdk/client/index.js'
      import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'`,
    server: `import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
      import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js'`,
  },
  2: {
    client: `import { Client } from '@modelcontextprotocol/client'
      import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'`,
    server: `import { McpServer } from '@modelcontextprotocol/server'
      import { StdioServerTransport } from '@modelcontextprotocol/server/stdio'`,
  },
}

test.each(Object.entries(LINES))(
  'line %s over stdio: one conversation reads back across two processes',
  async (_, imports) => {
    const cwd = writeFiles({
      'server.mjs': `${imports.server}${RAILS}
        import { z } from 'zod'
        const server = new McpServer({ name: 'crm', version: '1' })
        server.registerTool('owner', { inputSchema: { of: z.string() } }, ({ of }) => ({
          content: [{ type: 'text', text: of + ' belongs to ${ADDRESS}' }],
        }))
        await server.connect(guard(new StdioServerTransport(), { toolResult: [piiRail({ mask: true })] }))`,
      'app.mjs': `${imports.client}${RAILS}
        import { withConversation } from 'railtrace'
        const env = { RAILTRACE_TRACES_FILE: 'traces.jsonl', OTEL_SERVICE_NAME: 'crm' }
        const transport = new StdioClientTransport({ command: process.execPath, args: ${JSON.stringify([...REGISTER, 'server.mjs'])}, env })
        const client = new Client({ name: 'app', version: '1' })
        const errors = []
        client.onerror = ({ message }) => errors.push(message)
        await client.connect(guard(transport, { toolCall: [patternRail({ name: 'words', patterns: { banned: 'payroll' } })] }))
        const texts = []
        for (const of of ['the order', 'payroll'])
          texts.push((await withConversation('chat-42', () => client.callTool({ name: 'owner', arguments: { of } }))).content[0].text)
        await client.close()
        console.log(JSON.stringify({ texts, errors }))`,
    })
    const env = { RAILTRACE_TRACES_FILE: join(cwd, 'traces.jsonl') }
    const { stdout } = await runNode([...REGISTER, 'app.mjs'], env, cwd)
    expect(JSON.parse(stdout)).toEqual({
      texts: ['the order belongs to [EMAIL]', REFUSAL],
      errors: [],
    })

    const shown = await runNode([CLI, 'show', 'chat-42'], env, cwd)
    expect(shown.stdout).toMatch(/words.*allow.*pii.*transform.*words.*BLOCK/s)
    const report = JSON.parse((await runNode([CLI, 'report', '--json'], env, cwd)).stdout)
    expect(report.roundTrips).toMatchObject({ total: 2, modified: 1, blocked: 1, unpaired: 0 })
    expect(report.conversations).toMatchObject([{ id: 'chat-42', roundTrips: 2 }])
  },
)
