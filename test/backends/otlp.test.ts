import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { condaProgram } from '../support/conda.mjs'
import { freePort } from '../support/listen.ts'
import { CLI, runNode, writeFiles } from '../support/process.ts'

// otel-tui embeds the Collector's own OTLP receiver, and shows what that accepted.
test.each(['http/json', 'http/protobuf', 'grpc'])(
  'otel-tui accepts the spans over %s',
  async (protocol) => {
    const socket = join(writeFiles({}), 'tmux')
    const tmux = (...args) => execFileSync('tmux', ['-S', socket, ...args], { encoding: 'utf8' })
    const [http, grpc] = [await freePort(), await freePort()]
    const flags = [
      '--host',
      '127.0.0.1',
      '--http',
      http,
      '--grpc',
      grpc,
      '--disable-internal-metrics',
    ]
    tmux(
      'new-session',
      '-d',
      '-x',
      '250',
      '-y',
      '60',
      condaProgram('otel-tui=0.7'),
      ...flags.map(String),
    )
    // otel-tui outlives a hang-up from tmux, but tmux ends with its last program.
    onTestFinished(() => void tmux('send-keys', 'C-c'))
    await vi.waitFor(() => fetch(`http://127.0.0.1:${http}`), { timeout: 30_000 })

    const env = {
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${protocol === 'grpc' ? grpc : http}`,
    }
    expect(await runNode([CLI, 'demo'], env)).toMatchObject({ code: 0, stderr: '' })
    await vi.waitFor(
      () => expect(tmux('capture-pane', '-p')).toMatch(/railtrace-demo.*guardrails\./),
      { timeout: 20_000 },
    )
  },
)
